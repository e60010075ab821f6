//! The threads and the loaded files of a process.

use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::PathBuf;

use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, MODULEENTRY32W, Module32FirstW, Module32NextW, TH32CS_SNAPMODULE,
    TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Threading::{OpenThread, ResumeThread, THREAD_SUSPEND_RESUME};

use super::{check, owned, wide_text};

fn snapshot(kind: u32, process: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the call takes no pointer, and its handle is new.
    unsafe { owned(CreateToolhelp32Snapshot(kind, process)) }
}

/// The paths of a process's program and of its DLLs, in the order of loading.
pub fn loaded_files(process: u32) -> io::Result<Vec<PathBuf>> {
    Ok(modules(process)?.into_iter().map(|(path, _)| path).collect())
}

/// The DLL that is loaded at this address of our own process.
pub fn file_at(address: usize) -> Option<PathBuf> {
    let mut modules = modules(std::process::id()).ok()?.into_iter();
    Some(modules.find(|(_, addresses)| addresses.contains(&address))?.0)
}

fn modules(process: u32) -> io::Result<Vec<(PathBuf, Range<usize>)>> {
    let list = snapshot(TH32CS_SNAPMODULE, process)?;
    let mut entry =
        MODULEENTRY32W { dwSize: size_of::<MODULEENTRY32W>() as u32, ..Default::default() };
    let mut files = Vec::new();
    // SAFETY: the handle is open, and the entry states its own size.
    unsafe {
        let mut is_read = Module32FirstW(list.as_raw_handle(), &mut entry);
        while is_read != 0 {
            let start = entry.modBaseAddr.addr();
            let addresses = start..start + entry.modBaseSize as usize;
            files.push((wide_text(&entry.szExePath).into(), addresses));
            is_read = Module32NextW(list.as_raw_handle(), &mut entry);
        }
    }
    Ok(files)
}

/// Starts the one thread of a process that was created suspended.
pub(super) fn resume(process: u32) -> io::Result<()> {
    let list = snapshot(TH32CS_SNAPTHREAD, 0)?;
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: the handles are open, and the entry states its own size.
    unsafe {
        check(Thread32First(list.as_raw_handle(), &mut entry))?;
        while entry.th32OwnerProcessID != process {
            check(Thread32Next(list.as_raw_handle(), &mut entry))?;
        }
        let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        check((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}

/// Has a damaged DLL or a crash end this process without a dialog, which nobody would close. Also
/// leaves the working folder, which is searched for DLLs and may hold anybody's files.
pub fn prepare_to_load_driver() {
    // SAFETY: this takes only flags.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    let _ = std::env::current_exe().and_then(|own| std::env::set_current_dir(own.join("..")));
}
