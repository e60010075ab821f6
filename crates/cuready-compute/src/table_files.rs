//! Finds the files of a table that is stored as folders, the way Spark, Hive and Polars write one.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::civil::Date;
use percent_encoding::percent_decode_str;

use crate::error::bail;
use crate::file::problem;
use crate::{Result, Value};

/// What a folder is called in place of a value that is null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys and values in the names of the folders above a file, outermost first.
type Keys = Vec<(String, String)>;

/// The files of a table.
pub struct TableFiles {
    /// The files, in the order of the paths that were given and then of their names.
    pub files: Vec<PathBuf>,
    /// For each key in folders named `key=value`, its value for each file. All are of one type.
    pub keys: Vec<(String, Vec<Value>)>,
}

impl TableFiles {
    /// Takes each file as it is, and searches each folder at every depth.
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut found = Vec::new();
        for path in paths {
            let before = found.len();
            search(path, &Keys::new(), &mut HashSet::new(), &mut found)?;
            if found.len() == before {
                return Err(problem(path, "the folder holds no data files"));
            }
        }
        let Some((first, first_keys)) = found.first() else { bail!("the list of files is empty") };
        let names = |keys: &Keys| Vec::from_iter(keys.iter().map(|(name, _)| name.clone()));
        let expected = names(first_keys);
        if let Some((path, keys)) = found.iter().find(|(_, keys)| names(keys) != expected) {
            let (own, first) = (names(keys), first.display());
            let cause = format!(
                "its folders give the columns {own:?}, but those of {first} give {expected:?}"
            );
            return Err(problem(path, cause));
        }
        let column = |(index, name): (usize, String)| {
            (
                name,
                typed(&Vec::from_iter(
                    found.iter().map(|(_, keys): &(_, Keys)| keys[index].1.as_str()),
                )),
            )
        };
        let keys = expected.into_iter().enumerate().map(column).collect();
        Ok(Self { files: found.into_iter().map(|(path, _)| path).collect(), keys })
    }
}

fn search(
    path: &Path,
    keys: &Keys,
    seen: &mut HashSet<PathBuf>,
    found: &mut Vec<(PathBuf, Keys)>,
) -> Result<()> {
    let named = |error| problem(path, error);
    if !path.metadata().map_err(named)?.is_dir() {
        found.push((path.to_owned(), keys.clone()));
        return Ok(());
    }
    if !seen.insert(path.canonicalize().map_err(named)?) {
        return Err(problem(path, "it is a link to a folder that has been read already"));
    }
    let names = fs::read_dir(path).map_err(named)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<Result<Vec<_>, _>>().map_err(named)?;
    names.sort();
    for name in names {
        let (inner, name) = (path.join(&name), name.to_string_lossy());
        let pair = name.split_once('=').filter(|_| inner.is_dir());
        // These tables keep a log of which files are still part of them.
        if name == "_delta_log" || name == ".hoodie" {
            let cause = "it is a Delta or Hudi table, whose old files would be read too; list the current ones";
            return Err(problem(path, cause));
        }
        // Such as `_SUCCESS`, `_temporary` and `.part-0.parquet.crc`.
        if name.starts_with('.') || name.starts_with('_') && pair.is_none() {
            continue;
        }
        let own = pair.map(|(key, value)| (unescaped(key), unescaped(value)));
        search(&inner, &keys.iter().cloned().chain(own).collect(), seen, found)?;
    }
    Ok(())
}

fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The days from 1970 to a date that is written as 2024-02-29.
fn date(text: &str) -> Option<i32> {
    let date = text.parse::<Date>().ok().filter(|date| date.to_string() == text)?;
    Some(date.since(Date::constant(1970, 1, 1)).ok()?.get_days())
}

/// The values as integers, floats, booleans or dates if they all are that, and else as strings.
fn typed(texts: &[&str]) -> Vec<Value> {
    let parsers: [fn(&str) -> Option<Value>; 5] = [
        |text| Some(Value::Number(text.parse::<i64>().ok()?.into())),
        // Without a point, it may be a word such as "inf", or an id too long for an integer.
        |text| Some(Value::Number(text.parse::<f64>().ok().filter(|_| text.contains('.'))?.into())),
        |text| Some(Value::Number(text.parse::<bool>().ok()?.into())),
        |text| date(text).map(Value::Date),
        |text| Some(Value::Text(text.to_owned())),
    ];
    let all = |parse: &fn(&str) -> Option<Value>| {
        texts
            .iter()
            .map(|&text| if text == NULL { Some(Value::Null) } else { parse(text) })
            .collect()
    };
    parsers.iter().find_map(all).expect("any text is a string")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_values_of_a_key_get_the_type_that_they_all_have() {
        let number = |value: crate::Scalar| Value::Number(value);
        let text = |value: &str| Value::Text(value.to_owned());
        assert_eq!(typed(&["-1", NULL]), [number((-1).into()), Value::Null]);
        assert_eq!(typed(&["1.5", "2.0"]), [1.5, 2.0].map(|value| number(value.into())));
        assert_eq!(typed(&["true"]), [number(true.into())]);
        let dates = ["1970-01-01", "1969-12-31", "2000-02-29", "2024-03-01", "0001-01-01"];
        assert_eq!(typed(&dates), [0, -1, 11_016, 19_783, -719_162].map(Value::Date));
        for other in ["1900-02-29", "2024-13-01", "2024-1-1", "nan", "12345678901234567890", ""] {
            assert_eq!(typed(&[other]), [text(other)]);
        }
        assert_eq!(typed(&["1", "a"]), ["1", "a"].map(text));
    }

    #[test]
    fn only_whole_escapes_are_replaced() {
        assert_eq!(unescaped("a%2Fb%C3%A9 100% %+1%é%4"), "a/bé 100% %+1%é%4");
    }
}
