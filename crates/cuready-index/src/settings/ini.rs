//! The INI dialect of Python's `configparser`, in which pip's files are written.
//!
//! The INI crates differ from it on indented keys, backslashes, comments inside a value and
//! `[DEFAULT]`. Each of those differences can lose the line that names a private index.

/// The section whose options every other section of the file inherits.
const DEFAULTS: &str = "DEFAULT";

#[derive(Clone)]
pub struct Entry {
    /// [`normalised`].
    pub key: String,
    /// Its lines, joined by line breaks.
    pub value: String,
}

pub struct Section {
    pub name: String,
    /// The inherited ones first.
    pub entries: Vec<Entry>,
}

/// The number of a line that Python refuses too, and what is wrong with it.
pub type BadLine = (usize, &'static str);

/// Python counts four control characters as white space that Rust does not.
pub fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// pip takes `INDEX_URL` and `--index-url` for `index-url`.
pub fn normalised(key: &str) -> String {
    let key = key.to_lowercase().replace('_', "-");
    key.strip_prefix("--").unwrap_or(&key).to_owned()
}

/// The name in `[name]`. Anything may follow the last bracket.
fn header(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix('[')?.rsplit_once(']')?;
    Some(name).filter(|name| !name.is_empty())
}

pub fn parse(text: &str) -> Result<Vec<Section>, BadLine> {
    let mut sections = vec![Section { name: DEFAULTS.to_owned(), entries: Vec::new() }];
    let mut current: Option<usize> = None;
    // The indentation of the last key. A line that is indented further continues its value.
    let mut key_indent = None;
    let text = text.replace("\r\n", "\n");
    for (number, whole_line) in (1..).zip(text.split(['\n', '\r'])) {
        let line = whole_line.trim_matches(is_space);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let indent = whole_line.chars().take_while(|character| is_space(*character)).count();
        if key_indent.is_some_and(|key_indent| indent > key_indent)
            && let Some(entry) = current.and_then(|place| sections[place].entries.last_mut())
        {
            entry.value.extend(["\n", line]);
        } else if let Some(name) = header(line) {
            key_indent = None;
            current = sections.iter().position(|section| section.name == name);
            if current.is_none() {
                current = Some(sections.len());
                sections.push(Section { name: name.to_owned(), entries: Vec::new() });
            } else if name != DEFAULTS {
                return Err((number, "repeats a section"));
            }
        } else {
            let place = current.ok_or((number, "comes before any section, such as [global]"))?;
            let (key, value) = (line.split_once(['=', ':']).filter(|(key, _)| !key.is_empty()))
                .ok_or((number, "is not of the form `key = value`"))?;
            let key = normalised(key.trim_matches(is_space));
            if sections[place].entries.iter().any(|entry| entry.key == key) {
                return Err((number, "repeats a key"));
            }
            let value = value.trim_matches(is_space).to_owned();
            sections[place].entries.push(Entry { key, value });
            key_indent = Some(indent);
        }
    }
    let defaults = sections[0].entries.clone();
    for section in &mut sections[1..] {
        section.entries.splice(..0, defaults.iter().cloned());
    }
    Ok(sections)
}
