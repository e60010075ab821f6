//! The commands that only Windows needs, for PowerShell.

use cuready_model::path::file_name;

use super::shell::{powershell_string, with_backslashes};

/// Python runs each line of a `.pth` file that starts with `import`, whenever it starts.
pub(super) fn add_dll_folders(site: &str, folders: &[String]) -> String {
    // The two releases of PowerShell write files in different encodings, which agree on ASCII.
    let escaped = |c: char| match c {
        '\\' | '"' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    let literal = |folder: &String| {
        format!("\"{}\"", with_backslashes(folder).chars().map(escaped).collect::<String>())
    };
    let list = folders.iter().map(literal).collect::<Vec<_>>().join(", ");
    // A folder that is removed later must not make every start of Python print an error.
    let line =
        format!("import os; list(map(os.add_dll_directory, filter(os.path.isdir, [{list}])))");
    let file = with_backslashes(&format!("{site}/dll-folders.pth"));
    format!("Add-Content -LiteralPath {} {}", powershell_string(&file), powershell_string(&line))
}

pub(super) fn take_off_path(folder: &str) -> String {
    let folder = powershell_string(&with_backslashes(folder));
    format!(
        r"$env:PATH = ($env:PATH -split ';' | where {{ $_.Replace('/', '\').TrimEnd('\') -ne {folder} }}) -join ';'"
    )
}

pub(super) fn set_aside(file: &str) -> String {
    let [path, name] = [with_backslashes(file), format!("{}.old", file_name(file))];
    format!("Rename-Item -LiteralPath {} {}", powershell_string(&path), powershell_string(&name))
}
