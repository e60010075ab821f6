//! Why some code cannot be repaired.

use std::collections::BTreeSet;

use cuready_arch::{CudaVersion, Gpu, Image, ImageKind, Target};
use cuready_diagnose::listed;
use cuready_finding::{Cause, Confidence, Finding};

use crate::text;

#[derive(Clone, Debug)]
pub enum Obstacle {
    /// These images are all that there is.
    NoPtx(Vec<Image>),
    /// The driver's PTX has no target for the GPU.
    NoTarget,
    /// The text does not assemble under this header; the evidence says where and why.
    Assembly(Image, Vec<String>),
    /// A kernel of CUB's or Thrust's, and the target that it was tuned for.
    Dispatch(String, Target),
    /// The host code is for this release.
    Runtime(CudaVersion),
    Other(String),
}

impl Obstacle {
    /// An assembler's or the table's objection to what is at this offset.
    pub fn at(text: &[u8], offset: Option<usize>, image: Image, why: Vec<String>) -> Self {
        let place = offset.map(|at| match text::owner(text, at) {
            Some(owner) => format!("{owner} uses `{}`", text::line_at(text, at)),
            None => format!("it declares `{}`", text::line_at(text, at)),
        });
        Self::Assembly(image, place.into_iter().chain(why).collect())
    }

    pub fn finding(&self, name: &str, gpu: &Gpu) -> Finding {
        let refuse = |cause| Finding::new(cause, format!("{name} cannot be repaired for {gpu}"));
        let rebuild = format!("Rebuild it from source for {}", gpu.capability);
        match self {
            Self::NoPtx(images) => {
                let names = images.iter().filter(|it| !matches!(it.kind, ImageKind::Other(_)));
                let names: BTreeSet<_> = names.map(|it| (it.target, it.to_string())).collect();
                let names = listed(names.into_iter().map(|it| it.1));
                let evidence = [
                    format!("one of its modules has only {names}, and no PTX"),
                    "machine code without PTX cannot be translated for another GPU or driver".to_owned(),
                ];
                refuse(Cause::NoKernelImage).evidence(evidence).advice(rebuild)
            }
            Self::NoTarget => refuse(Cause::DriverTooOld)
                .evidence([format!("the driver's PTX has no target for {}", gpu.capability)])
                .advice("Install a newer driver"),
            Self::Assembly(image, evidence) => refuse(Cause::NoKernelImage)
                .evidence([format!("its PTX does not assemble as {}", image.described())])
                .evidence(evidence)
                .advice(format!("{rebuild}, which lets it choose other instructions")),
            Self::Dispatch(kernel, built) => refuse(Cause::NoKernelImage)
                .confidence(Confidence::Likely)
                .evidence([
                    format!("it has kernels of CUB or Thrust that were tuned for sm_{built}, such as {kernel}"),
                    "its host code sizes their launches by the target that the driver reports, so under another they fail or compute wrongly".to_owned(),
                    "machine code can keep the old target's name, but only in a fatbin that needs no device link".to_owned(),
                ])
                .advice(format!("Repair it on that GPU, or with a ptxas that knows {} and is not too new for the driver", gpu.capability))
                .advice(format!("Or r{}", &rebuild[1..])),
            Self::Runtime(toolkit) => refuse(Cause::DriverTooOld)
                .evidence([
                    format!("it was built with CUDA {toolkit} or later, whose runtime needs {}", toolkit.runtime_branch().or_newer()),
                    "that is host code, which no change to its GPU code mends".to_owned(),
                ])
                .advice("Use a build made with an older CUDA; `cuready find` looks for one of a Python package"),
            Self::Other(why) => refuse(Cause::NoKernelImage).evidence([why]).advice(rebuild),
        }
    }
}
