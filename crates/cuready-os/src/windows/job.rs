//! Job objects, which hold a process and all its descendants.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::{io, ptr};

use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::CREATE_SUSPENDED;

use super::{check, owned};

const MAX_LISTED: usize = 1024;

/// A job object.
pub struct Job(OwnedHandle);

/// `JOBOBJECT_BASIC_PROCESS_ID_LIST`, with room for its list.
#[repr(C)]
struct ProcessList {
    assigned: u32,
    listed: u32,
    ids: [usize; MAX_LISTED],
}

impl Job {
    /// A job whose processes are killed when it is dropped, or when this process ends in any way.
    pub fn ending_with_us() -> io::Result<Self> {
        Self::with_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
    }

    /// A job that only lists its processes. They can leave it, and they outlive it.
    pub fn listing() -> io::Result<Self> {
        Self::with_limits(JOB_OBJECT_LIMIT_BREAKAWAY_OK)
    }

    fn with_limits(flags: u32) -> io::Result<Self> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, len) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: a job needs no attributes and no name. The limits have the type of their class.
        unsafe {
            let job = owned(CreateJobObjectW(ptr::null(), ptr::null()))?;
            let limits = (&raw const limits).cast();
            check(SetInformationJobObject(job.as_raw_handle(), class, limits, len))?;
            Ok(Self(job))
        }
    }

    /// Starts a process in the job. It runs only once it is there, so no child of its escapes.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let mut child = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        // SAFETY: both handles are open.
        let assigned =
            unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) };
        match check(assigned).and_then(|()| super::process::resume(child.id())) {
            Ok(()) => Ok(child),
            Err(error) => child.kill().and(child.wait()).and(Err(error)),
        }
    }

    /// The ids of the job's living processes.
    pub fn processes(&self) -> Vec<u32> {
        let mut list = ProcessList { assigned: 0, listed: 0, ids: [0; MAX_LISTED] };
        let (class, len) = (JobObjectBasicProcessIdList, size_of_val(&list) as u32);
        // SAFETY: the list has the layout of its class, and that length. After a failure it is
        // empty, or as full as it can be.
        unsafe {
            let list = (&raw mut list).cast();
            QueryInformationJobObject(self.0.as_raw_handle(), class, list, len, ptr::null_mut());
        }
        list.ids.iter().take(list.listed as usize).map(|id| *id as u32).collect()
    }

    /// Kills the job's processes.
    pub fn terminate(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) };
    }
}
