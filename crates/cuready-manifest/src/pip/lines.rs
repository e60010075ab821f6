//! Cuts a requirements file into logical lines, as pip does.

/// Each line that says something, with the number of the line that it starts on. Continued lines
/// are joined, and comments are taken out.
pub fn logical(text: &str) -> impl Iterator<Item = (usize, String)> {
    let mut lines = (1..).zip(text.lines());
    let joined = std::iter::from_fn(move || {
        let (number, mut line) = lines.next()?;
        let mut joined = String::new();
        while !line.trim_start().starts_with('#') {
            joined.push_str(line.trim_end_matches('\\'));
            match line.ends_with('\\').then(|| lines.next()).flatten() {
                Some((_, next)) => line = next,
                None => break,
            }
        }
        Some((number, split_at_word(&joined, '#').0.to_owned()))
    });
    joined.filter(|(_, line)| !line.is_empty())
}

/// Splits before the first word that starts with `first`.
pub fn split_at_word(line: &str, first: char) -> (&str, &str) {
    let starts_word =
        |&offset: &usize| offset == 0 || line[..offset].ends_with(char::is_whitespace);
    let start = line.match_indices(first).map(|(offset, _)| offset).find(starts_word);
    let (before, rest) = line.split_at(start.unwrap_or(line.len()));
    (before.trim(), rest)
}

/// Replaces each `${NAME}` whose variable is set and not empty.
pub fn expand_variables(line: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let mut parts = line.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let variable = part.split_once('}').filter(|(name, _)| name.chars().all(is_in_name));
        let value = variable.and_then(|(name, rest)| {
            Some(std::env::var(name).ok().filter(|value| !value.is_empty())? + rest)
        });
        expanded.push_str(&value.unwrap_or_else(|| format!("${{{part}")));
    }
    expanded
}
