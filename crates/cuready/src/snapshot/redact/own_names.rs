//! The names and home folders of this user and this machine.

use std::env;

use cuready_loader::Root;

use super::vocabulary::{self, Kind};

/// Most of these would be hidden anyway, as unknown words. Knowing them gives stand-ins that say
/// what they stand for, and catches a name such as `gpu-node-7`, which is all known words.
#[derive(Default)]
pub struct OwnNames {
    /// Longest first.
    pub homes: Vec<String>,
    /// Each with its stand-in, longest first.
    pub names: Vec<(String, String)>,
}

impl OwnNames {
    /// A home folder needs no entry here, since whatever follows `/Users/` is taken for a user's name.
    #[cfg(windows)]
    pub fn read(_: &Root) -> Self {
        let mut own = Self::default();
        for (variable, stand_in) in
            [("USERNAME", "USER"), ("COMPUTERNAME", "HOST"), ("USERDOMAIN", "HOST")]
        {
            own.add(&env::var(variable).unwrap_or_default(), stand_in);
        }
        own
    }

    #[cfg(unix)]
    pub fn read(root: &Root) -> Self {
        let uid = rustix::process::getuid().as_raw().to_string();
        let accounts = Root::default().text("etc/passwd").unwrap_or_default();
        let mut rows = accounts.lines().map(|line| line.split(':').collect::<Vec<_>>());
        let account = rows.find(|row| row.len() > 5 && row[2] == uid);
        let mut own = Self::default();

        let homes = env::var("HOME").into_iter().chain(account.iter().map(|row| row[5].to_owned()));
        for home in homes {
            let real = Root::default().real(&home).map(|real| real.to_string_lossy().into_owned());
            own.homes.extend([home.trim_end_matches('/').to_owned()].into_iter().chain(real));
        }
        // Service accounts have homes such as /usr/sbin and /tmp, which hold more than their files.
        own.homes.retain(|home| {
            let is_shared = home.starts_with("/usr/")
                || vocabulary::has(cuready_model::path::file_name(home), Kind::Path);
            let is_usual = home == "/root" || home.starts_with("/home/");
            is_usual || (home.starts_with('/') && home.len() > 1 && !is_shared)
        });
        own.homes.sort_by_key(|home| std::cmp::Reverse(home.len()));

        let users = ["USER", "LOGNAME", "SUDO_USER"].into_iter().flat_map(env::var);
        for user in users.chain(account.iter().map(|row| row[0].to_owned())) {
            own.add(&user, "USER");
        }
        let running = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let files = ["proc/sys/kernel/hostname", "etc/hostname"];
        let stated = files.into_iter().filter_map(|path| root.text(path));
        for host in stated.chain([running]).chain(env::var("HOSTNAME")) {
            own.add(&host, "HOST");
            own.add(host.split('.').next().unwrap_or_default(), "HOST");
        }
        own
    }

    pub fn add(&mut self, name: &str, stand_in: &str) {
        // A short number would take pieces out of versions and addresses.
        let is_telling = name.len() > 6 || name.contains(char::is_alphabetic);
        // Rules need the known words. Those that paths do not keep are hidden there anyway.
        if is_telling && !vocabulary::has(name, Kind::Message) {
            self.names.push((name.to_owned(), stand_in.to_owned()));
            self.names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        }
    }
}
