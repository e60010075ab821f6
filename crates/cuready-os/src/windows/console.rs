//! The console that this process shares with its children.

use std::fs::File;
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, COORD, CTRL_BREAK_EVENT, GetConsoleScreenBufferInfo,
    ReadConsoleOutputCharacterW, SetConsoleCtrlHandler,
};

use super::check;

/// Keeps Ctrl-C and Ctrl-Break from ending this process. The console sends them to its children too.
pub fn leave_ctrl_c_to_children() {
    extern "system" fn is_handled(event: u32) -> i32 {
        (event <= CTRL_BREAK_EVENT).into()
    }
    // SAFETY: the handler touches nothing. Unlike ignoring the keys, it is not inherited.
    unsafe { SetConsoleCtrlHandler(Some(is_handled), 1) };
}

/// The console's text at one moment, from which to tell what was printed later.
pub struct ConsoleMark {
    screen: File,
    earlier: Vec<String>,
}

impl ConsoleMark {
    /// `None` if this process has no console.
    pub fn set() -> Option<Self> {
        let screen = File::options().read(true).write(true).open("CONOUT$").ok()?;
        let mut earlier = rows(&screen)?;
        // The row with the cursor is not finished.
        earlier.pop();
        Some(Self { screen, earlier })
    }

    /// What has been printed since the mark was set, as far as the console still has it.
    pub fn text_since(&self) -> String {
        let rows = rows(&self.screen).unwrap_or_default();
        // Rows scroll off the top, so the earlier ones that are left are a tail of them all.
        let mut tails = (0..=self.earlier.len()).map(|gone| &self.earlier[gone..]);
        let kept = tails.find(|tail| rows.starts_with(tail)).map_or(0, <[String]>::len);
        // A row that is full to its end goes on in the next.
        let line = |row: &String| match row.ends_with(' ') {
            true => format!("{}\n", row.trim_end()),
            false => row.clone(),
        };
        rows[kept..].iter().map(line).collect()
    }
}

/// The rows from the top of the console's buffer down to the cursor.
fn rows(screen: &File) -> Option<Vec<String>> {
    let (handle, mut info) = (screen.as_raw_handle(), CONSOLE_SCREEN_BUFFER_INFO::default());
    // SAFETY: the handle is open, and the pointer is to a live value.
    check(unsafe { GetConsoleScreenBufferInfo(handle, &mut info) }).ok()?;
    let mut cells = vec![0; usize::try_from(info.dwSize.X).ok()?];
    let row = |number| {
        let (start, room, mut len) = (COORD { X: 0, Y: number }, cells.len() as u32, 0);
        // SAFETY: the handle is open, and the buffer has that room.
        let is_read = unsafe {
            ReadConsoleOutputCharacterW(handle, cells.as_mut_ptr(), room, start, &mut len)
        };
        check(is_read).ok()?;
        Some(String::from_utf16_lossy(cells.get(..len as usize)?))
    };
    (0..=info.dwCursorPosition.Y).map(row).collect()
}
