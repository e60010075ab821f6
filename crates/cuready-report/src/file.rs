//! One file's GPU code, counted.

use std::collections::{BTreeMap, BTreeSet};

use cuready_arch::{Image, ImageKind};
use cuready_diagnose::program::{Library, Question, Verdict};
use cuready_diagnose::shipping::Sizes;
use cuready_model::inventory::{Binary, Containers};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

/// A file that holds GPU code.
#[derive(Serialize, JsonSchema)]
pub struct File {
    /// Its path, where `!` steps into an archive.
    path: String,
    /// The Python distribution, package folder or archive that it ships in.
    package: Option<String>,
    /// The code in its fatbin sections, or the file itself if it is a fatbin, cubin or PTX.
    #[serde(flatten)]
    registered: Counts,
    /// The code elsewhere in it.
    loose: Counts,
    /// The bytes that each target takes in it, such as `sm_90a`, with headers and as compressed there.
    /// This includes loose code and the inputs of a device link, but not PTX strings.
    bytes: IndexMap<String, u64>,
    /// Its verdict by itself, by GPU.
    verdicts: IndexMap<String, Verdict>,
    /// The oldest driver branch under which it runs on some GPU, if its code sets one.
    min_driver: Option<u32>,
}

/// Images, by target. A target keeps its suffix.
#[derive(Serialize, JsonSchema)]
struct Counts {
    /// Fatbin containers. A lone cubin or PTX module counts as one.
    containers: u64,
    /// Machine code, such as `sm_90a`.
    sass: IndexMap<String, u64>,
    /// PTX, such as `compute_100f`.
    ptx: IndexMap<String, u64>,
    /// The ISA versions of that PTX.
    ptx_isa: Vec<String>,
    /// LTO IR, such as `lto_90`.
    lto: IndexMap<String, u64>,
    /// Tile IR (`tile_100`) and entry kinds that are newer than this program (`kind64_100`).
    other: IndexMap<String, u64>,
}

impl Counts {
    fn of<'a>(groups: impl Iterator<Item = &'a Containers> + Clone) -> Self {
        let mut images: BTreeMap<Image, u64> = BTreeMap::new();
        for group in groups.clone() {
            group.images.iter().for_each(|image| *images.entry(*image).or_default() += group.count);
        }
        let tally = |wanted: fn(ImageKind) -> bool| {
            let mut counts = IndexMap::new();
            for (image, count) in images.iter().filter(|(image, _)| wanted(image.kind)) {
                *counts.entry(image.to_string()).or_default() += count;
            }
            counts
        };
        Self {
            containers: groups.map(|group| group.count).sum(),
            sass: tally(|kind| matches!(kind, ImageKind::Sass { .. })),
            ptx: tally(|kind| matches!(kind, ImageKind::Ptx(_))),
            ptx_isa: images
                .keys()
                .filter_map(Image::isa)
                .collect::<BTreeSet<_>>()
                .iter()
                .map(ToString::to_string)
                .collect(),
            lto: tally(|kind| kind == ImageKind::Lto),
            other: tally(|kind| matches!(kind, ImageKind::Tile | ImageKind::Other(_))),
        }
    }
}

impl File {
    pub fn of(binary: &Binary, question: &Question) -> Self {
        let library = Library::new(&[binary]);
        let judge = |gpu| (gpu, library.judge(question.machine(gpu)).verdict);
        Self {
            path: binary.path.clone(),
            package: binary.package.as_ref().map(|package| package.name.clone()),
            registered: Counts::of(binary.code.registered.iter()),
            loose: Counts::of(binary.code.loose.iter().chain(&binary.code.strings)),
            bytes: Sizes::by_target([binary]),
            verdicts: super::by_gpu(
                question.gpus.iter().map(|gpu| judge(gpu.capability)).collect::<BTreeMap<_, _>>(),
            ),
            min_driver: library.oldest_driver().map(|branch| branch.0),
        }
    }
}
