//! Which lines of a log file were written since the machine booted. Older ones are no evidence.

use std::io;
use std::os::unix::fs::MetadataExt;

use cuready_loader::Root;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use crate::field;

/// Clocks are set during the boot, and daemons write lines a little out of order.
const SLACK_SECONDS: i64 = 60;

/// When this boot began, as far as the system says.
pub struct Boot {
    /// Seconds since 1970.
    time: Option<i64>,
    uptime: Option<f64>,
    zone: TimeZone,
}

/// The `[ 1234.567890]` that the kernel counts from its boot.
fn stamp(line: &str) -> Option<f64> {
    let inside = line.split('[').skip(1).take(2).filter_map(|rest| rest.split_once(']'));
    inside.filter(|(text, _)| text.contains('.')).find_map(|(text, _)| text.trim().parse().ok())
}

impl Boot {
    pub fn read(root: &Root) -> Self {
        let uptime = root.text("proc/uptime");
        let uptime: Option<f64> =
            uptime.and_then(|text| text.split_whitespace().next()?.parse().ok());
        let stated = root.text("proc/stat").and_then(|stat| field(&stat, "btime")?.parse().ok());
        let zone = root.bytes("etc/localtime", 1 << 20).ok();
        Self {
            time: stated
                .or(uptime.map(|up| Timestamp::now().as_second().saturating_sub(up as i64))),
            uptime,
            zone: zone
                .and_then(|bytes| TimeZone::tzif("local", &bytes).ok())
                .unwrap_or(TimeZone::UTC),
        }
    }

    fn is_before(&self, time: i64) -> bool {
        self.time.is_some_and(|boot| time.saturating_add(SLACK_SECONDS) < boot)
    }

    /// The time at the start of a line, in the format of RFC 3339, old syslog or `dmesg -T`.
    fn written(&self, line: &str) -> Option<i64> {
        if let Ok(time) = line.split(' ').next()?.parse::<Timestamp>() {
            return Some(time.as_second());
        }
        let local = |time: DateTime| Some(self.zone.to_timestamp(time).ok()?.as_second());
        let words: Vec<_> =
            line.split([' ', '[', ']']).filter(|word| !word.is_empty()).take(5).collect();
        let parse = |date: &[&str], year: &str| {
            let text = format!("{} {year}", date.join(" "));
            local(strtime::parse("%b %d %H:%M:%S %Y", text).ok()?.to_datetime().ok()?)
        };
        if line.starts_with('[') {
            return parse(words.get(1..4)?, words.get(4)?);
        }
        // Old syslog leaves out the year, so take the one that comes nearest to this boot.
        let boot = self.time?;
        let now = boot.saturating_add(self.uptime.unwrap_or_default() as i64);
        let year_of =
            |time| Some(Timestamp::from_second(time).ok()?.to_zoned(TimeZone::UTC).year());
        let last = year_of(now)? + 1;
        let times = (year_of(boot)?.max(last - 10) - 1..=last)
            .filter_map(|year| parse(words.get(..3)?, &year.to_string()));
        times
            .filter(|time| self.uptime.is_none() || *time < now + 30 * 86_400)
            .min_by_key(|time| (boot - time).max(time - now).max(0))
    }

    /// The lines of a file that nothing shows to be older than this boot.
    pub fn lines_in(&self, root: &Root, path: &str) -> io::Result<String> {
        let file = root.open(path)?;
        if self.is_before(file.metadata()?.mtime()) {
            return Ok(String::new());
        }
        let text = super::tail(file)?;
        let mut kept = Vec::new();
        let mut later = self.uptime.unwrap_or(f64::MAX);
        for line in text.lines().rev() {
            let is_kernels = line.starts_with('[') || line.contains(" kernel: ");
            let stamp = stamp(line).filter(|_| is_kernels);
            // The lines are read backwards, so their stamps shrink. A larger one is from an earlier boot.
            if stamp.is_some_and(|stamp| stamp > later + SLACK_SECONDS as f64)
                || (is_kernels && line.contains("Linux version "))
                || line.starts_with("-- Boot ")
            {
                break;
            }
            later = stamp.unwrap_or(later);
            // Reading a date is slow, and few lines matter.
            let matters =
                line.contains("abric") || super::STARTS.iter().any(|start| line.contains(start));
            if matters && self.written(line).is_some_and(|time| self.is_before(time)) {
                break;
            }
            kept.extend(matters.then_some(line));
        }
        kept.reverse();
        Ok(kept.join("\n"))
    }
}
