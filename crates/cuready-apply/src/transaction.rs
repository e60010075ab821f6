//! A change to an environment, from saving it to keeping or undoing the change.

use std::path::Path;
use std::time::SystemTime;

use cuready_finding::Action;

use crate::backup::{self, Occasion};
use crate::process::Runner;
use crate::signals::SignalGuard;
use crate::store::Store;
use crate::tool::Step;
use crate::{Environment, Error, Restored, Result};

/// A saved and locked environment. Dropping this restores it.
///
/// While it lives, Ctrl-C, SIGHUP, SIGQUIT and SIGTERM do not end the process. They stop the
/// installer and make [`run`](Self::run) and [`check_signals`](Self::check_signals) fail, so ask
/// the user nothing meanwhile.
#[derive(Debug)]
#[must_use = "dropping a transaction restores the environment"]
pub struct Transaction {
    environment: Environment,
    store: Store,
    is_finished: bool,
    /// Last, so that it is dropped after the store has been cleaned up.
    signals: SignalGuard,
}

impl Transaction {
    pub(crate) fn begin(environment: &Environment) -> Result<Self> {
        let signals = SignalGuard::new()?;
        let prefix = environment.prefix();
        let store = Store::lock(prefix)?;
        if store.has_backup()? {
            return Err(Error::Unfinished { prefix: prefix.to_owned() });
        }
        store.save(|folder| backup::save(prefix, folder, &signals))?;
        Ok(Self { environment: environment.clone(), store, is_finished: false, signals })
    }

    /// Takes an [`Action::Install`] or an [`Action::Uninstall`], with the tool that
    /// [`Environment::installer`] gives for the action's installer. Its output goes to standard error.
    pub fn run(&mut self, action: &Action) -> Result<()> {
        let (installer, steps) = Step::all_of(action)?;
        let tool = self.environment.installer(installer)?;
        let runner = Runner { store: &self.store, signals: &self.signals };
        for step in steps {
            let status = runner.run(&mut tool.command(step, &self.environment, &runner)?)?;
            if !status.success() {
                return Err(Error::InstallerFailed { tool: tool.name().to_owned(), status });
            }
        }
        Ok(())
    }

    /// Fails with [`Error::Stopped`] if a signal has asked this process to stop.
    pub fn check_signals(&self) -> Result<()> {
        self.signals.check()
    }

    /// Keeps the changes, and deletes what was saved. If this fails, the change counts as interrupted.
    pub fn keep(mut self) -> Result<()> {
        self.is_finished = true;
        self.store.discard()
    }

    /// Undoes the changes. If this fails, what was saved stays, and the change counts as interrupted.
    pub fn restore(mut self) -> Result<Restored> {
        self.is_finished = true;
        restore(&self.store, Occasion::AtOnce)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.is_finished
            && let Err(error) = restore(&self.store, Occasion::AtOnce)
        {
            tracing::warn!(%error, "the environment was not restored");
        }
    }
}

fn restore(store: &Store, occasion: Occasion) -> Result<Restored> {
    // This frees room on a disk that the installer has filled.
    let _ = std::fs::remove_dir_all(store.scratch());
    let restored = backup::restore(store.prefix(), &store.saved(), occasion)?;
    store.discard().map(|()| restored)
}

/// A change that was begun and has not ended.
#[derive(Debug)]
pub enum Interruption {
    /// Another cuready, or an installer that outlived one, is still at work.
    InProgress,
    /// The process was killed.
    LeftBehind(Interrupted),
}

impl Interruption {
    pub(crate) fn find(prefix: &Path) -> Result<Option<Self>> {
        if !Store::exists(prefix)? {
            return Ok(None);
        }
        let store = match Store::lock(prefix) {
            Err(Error::InProgress { .. }) => return Ok(Some(Self::InProgress)),
            store => store?,
        };
        if !store.has_backup()? {
            return Ok(None);
        }
        let saved_at = backup::saved_at(&store.saved())?;
        Ok(Some(Self::LeftBehind(Interrupted { store, saved_at })))
    }
}

/// What a killed process saved. This holds the environment's lock; dropping it changes nothing.
#[derive(Debug)]
pub struct Interrupted {
    store: Store,
    saved_at: SystemTime,
}

impl Interrupted {
    /// When the environment was saved.
    pub fn saved_at(&self) -> SystemTime {
        self.saved_at
    }

    /// Puts the environment back as it was then. The user may have worked in it since, so the files
    /// that were added or changed are [set aside](Restored::set_aside), and not deleted.
    pub fn restore(self) -> Result<Restored> {
        let _signals = SignalGuard::new()?;
        restore(&self.store, Occasion::Later)
    }

    /// Leaves the environment as it is now, and deletes what was saved.
    pub fn discard(self) -> Result<()> {
        self.store.discard()
    }
}
