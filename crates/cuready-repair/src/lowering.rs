//! Makes one PTX module fit: lowers its header or compiles it, and has the result checked.

use std::io;

use cuready_arch::{Branch, Capability, Image, ImageKind, PtxVersion, Target, lower};
use cuready_image::{cubin, ptx};

use crate::assembler::{Assembler, Assemblers, Options, Outcome};
use crate::hazard::{self, Hazard};
use crate::table::{self, Reading};
use crate::{Check, Obstacle, shortened, text};

/// The machine to mend code for, and the means.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub gpu: Capability,
    pub driver: Option<Branch>,
    pub assemblers: &'a Assemblers,
}

/// When machine code may take the place of PTX.
#[derive(Clone, Copy, PartialEq)]
pub enum Compiling {
    Never,
    /// If the ISA is too new, or nothing else is sound.
    Gladly,
    AsLastResort,
}

/// A module that now fits.
pub struct Lowered {
    /// The header of the new text, or of the text that was compiled.
    pub image: Image,
    pub code: Vec<u8>,
    pub is_cubin: bool,
    pub check: Check,
    pub hazards: Vec<Hazard>,
}

type Result<T> = io::Result<std::result::Result<T, Obstacle>>;

fn under(text: &[u8], image: Image, isa: PtxVersion) -> Vec<u8> {
    ptx::retarget(text, isa, image.target).unwrap_or_else(|| text.to_vec())
}

impl Bench<'_> {
    /// `text` is a whole module without its NUL, and `built` what its header says.
    pub fn lower(
        &self,
        text: &[u8],
        built: Image,
        options: &Options,
        compiling: Compiling,
    ) -> Result<Lowered> {
        let lowered = lower(built, self.gpu, self.driver);
        let (Some(image), Some(isa), Some(built_isa)) =
            (lowered, lowered.and_then(|it| it.isa()), built.isa())
        else {
            return Ok(Err(Obstacle::NoTarget));
        };
        let is_moved = built.target.capability != image.target.capability;
        let functions =
            if built.target == image.target { Vec::new() } else { text::functions(text) };
        let mut hazards = Vec::new();
        if built.target != image.target {
            hazards = hazard::of(text, &functions, built.target, self.gpu);
        }
        let dispatched = hazard::dispatched(&functions).filter(|_| is_moved);
        let asks = is_moved && hazard::asks_its_target(&functions);

        let (exact, full_isa) =
            (Target { capability: self.gpu, ..image.target }, isa.max(built_isa));
        let compile = || {
            let suits = |it: &Assembler| {
                it.builds_for(exact)
                    && it.follows(options)
                    && self.driver.is_none_or(|driver| it.release().runtime_branch() <= driver)
                    && (asks || it.is_ptxas() && it.limit(full_isa) == full_isa)
            };
            let is_wanted = compiling != Compiling::Never && (asks || isa < built_isa);
            let image = Image { kind: ImageKind::Ptx(full_isa), ..image };
            match is_wanted.then(|| self.assemblers.best(full_isa, suits)).flatten() {
                Some(assembler) => self.compile(assembler, text, (built, image), exact, options),
                None => Ok(Ok(None)),
            }
        };
        let rewrite = || match dispatched {
            Some(kernel) => Ok(Err(Obstacle::Dispatch(shortened(kernel), built.target))),
            None => self.rewrite(text, (built, image), isa, options),
        };
        let result = match compiling {
            Compiling::AsLastResort => match rewrite()? {
                Err(obstacle) => compile()?.and_then(|it| it.ok_or(obstacle)),
                lowered => lowered,
            },
            _ => match compile()?.transpose() {
                Some(compiled) => compiled,
                None => rewrite()?,
            },
        };
        Ok(result.map(|mut lowered| {
            lowered.hazards.extend(hazards);
            lowered
        }))
    }

    /// Machine code that reports the target which its host code was built beside.
    fn compile(
        &self,
        assembler: &Assembler,
        text: &[u8],
        (built, image): (Image, Image),
        target: Target,
        options: &Options,
    ) -> Result<Option<Lowered>> {
        let Some(isa) = image.isa() else { return Ok(Ok(None)) };
        Ok(
            match assembler.assemble(&under(text, image, assembler.limit(isa)), target, options)? {
                Outcome::Built(mut code, log) => {
                    let is_set = cubin::set_virtual_target(
                        &mut code,
                        image.target.capability,
                        built.target.capability,
                    );
                    let (check, hazards) = (Check::By(assembler.to_string()), warnings(&log));
                    Ok(is_set.map(|()| Lowered { image, code, is_cubin: true, check, hazards }))
                }
                Outcome::Refused(log) => Err(refusal(assembler, text, image, &log)),
                Outcome::Absent => Ok(None),
            },
        )
    }

    fn rewrite(
        &self,
        text: &[u8],
        (built, image): (Image, Image),
        isa: PtxVersion,
        options: &Options,
    ) -> Result<Lowered> {
        let assembler = self.assemblers.best(isa, |it| it.target_for(image, self.gpu).is_some());
        let outcome = match assembler.and_then(|it| Some((it, it.target_for(image, self.gpu)?))) {
            // What an older ISA allows, a newer one does too.
            Some((it, target)) => {
                it.assemble(&under(text, image, it.limit(isa)), target, options)?
            }
            None => Outcome::Absent,
        };
        let (check, hazards) = match (outcome, assembler) {
            (Outcome::Built(_, log), Some(it)) => (Check::By(it.to_string()), warnings(&log)),
            (Outcome::Refused(log), Some(it)) => return Ok(Err(refusal(it, text, image, &log))),
            _ => match table::read(text, image) {
                Reading::Lacks(at, need) => {
                    return Ok(Err(Obstacle::at(
                        text,
                        Some(at),
                        image,
                        vec![format!("it needs {need}")],
                    )));
                }
                // A suffix also lifts limits that no word shows, such as that on shared memory.
                Reading::Fine if built.target.suffix == image.target.suffix => {
                    (Check::Table, Vec::new())
                }
                _ => (Check::None, Vec::new()),
            },
        };
        Ok(Ok(Lowered { image, code: under(text, image, isa), is_cubin: false, check, hazards }))
    }
}

/// The line number and the message of `ptxas FILE, line 7; error   : message`.
fn messages<'a>(log: &'a str, kinds: &'a [&str]) -> impl Iterator<Item = (Option<usize>, &'a str)> {
    log.lines().filter_map(move |line| {
        let (head, message) = line.split_once(": ")?;
        let number = head.split_once(", line ").and_then(|it| it.1.split(';').next()?.parse().ok());
        kinds.iter().any(|kind| head.trim_end().ends_with(kind)).then_some((number, message.trim()))
    })
}

fn warnings(log: &str) -> Vec<Hazard> {
    // These are about the toolkit's plans, or hold for any target.
    const BESIDE: [&str; 4] = ["deprecated", "Stack size", "Support for offline", "when neither"];
    let matters = |text: &&str| !BESIDE.iter().any(|it| text.contains(it));
    let first = messages(log, &["warning"]).map(|it| it.1).find(matters);
    first.map(|text| Hazard::Warning(shortened(text))).into_iter().collect()
}

fn refusal(assembler: &Assembler, text: &[u8], image: Image, log: &str) -> Obstacle {
    let (line, message) = messages(log, &["error", "fatal"]).next().unwrap_or((None, log.trim()));
    let mut said = vec![format!("{assembler}: {}", shortened(message))];
    if let Some(isa) =
        image.isa().filter(|isa| assembler.limit(*isa) < *isa && !message.contains(".target"))
    {
        said.push(format!("it does not know PTX ISA {isa}, so a newer assembler may disagree"));
    }
    Obstacle::at(text, line.and_then(|line| text::line_start(text, line)), image, said)
}
