//! The line that says which file or image a remote target stood for.

use indexmap::IndexMap;

use super::{DIM, DOUBTFUL, line, paint};
use crate::report::{Chosen, Image, Wheel};

/// What each `pypi:NAME`, `conda:NAME` and `docker://REF` stands for.
pub fn wheels(chosen: &IndexMap<String, Chosen>) -> String {
    let describe = |(target, chosen): (&String, &Chosen)| match chosen {
        Chosen::File(Wheel { wheel, yanked, .. }) => {
            let yanked = yanked.as_ref().map(|why| {
                format!(", which is yanked{}{why}", if why.is_empty() { "" } else { ": " })
            });
            paint(DIM, &format!("{target} is {wheel}"))
                + &line(DOUBTFUL, &yanked.unwrap_or_default())
        }
        Chosen::Image(Image { digest, platform }) => {
            line(DIM, &format!("{target} is {digest}, for {platform}"))
        }
    };
    chosen.iter().map(describe).collect()
}
