//! Ranges of a package's releases.

/// A range of releases: the first and the last. An empty text leaves that end open.
pub type Releases = (&'static str, &'static str);

/// Every release.
pub const EVERY_RELEASE: Releases = ("", "");

/// The numbers at the start of a version: 2, 9 and 1 for `2.9.1+cu126` and for `2.9.1rc2`.
pub fn release_numbers(version: &str) -> Vec<u32> {
    let end = version.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let numbers = version[..end.unwrap_or(version.len())].split('.');
    numbers.map_while(|number| number.parse().ok()).collect()
}

/// Whether a version is in the range. A last release of 2.13 stands for each 2.13.x.
pub fn is_among((first, last): (&str, &str), version: &str) -> bool {
    let [first, last, version] = [first, last, version].map(release_numbers);
    first <= version && version[..last.len().min(version.len())] <= last[..]
}

/// The first version after a series: `2.10` for `2.9`, and `2.9.2` for `2.9.1`.
pub fn next_series(series: &str) -> String {
    let mut numbers = release_numbers(series);
    numbers.last_mut().into_iter().for_each(|last| *last += 1);
    numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(".")
}
