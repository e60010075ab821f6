//! Finds the programs that a command starts, from its text and that of its shell scripts.
//!
//! The reader knows plain commands, variables, `cd` and `source`, which is what launchers are made of.
//! Whatever else a script does is passed over, and nothing is executed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use cuready_model::path::file_name;
use regex_lite::{Captures, Regex};

use super::inherited::EnvironmentBlock;
use crate::process::{Invocation, NamedProgram, read_script};

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];
/// Commands that run their arguments as a command on this machine. `srun`, `ssh` and `docker` do not.
const WRAPPERS: [&str; 11] = [
    "env", "export", "exec", "command", "time", "nice", "nohup", "timeout", "stdbuf", "taskset",
    "numactl",
];
/// Limits on the work, which also end the reading of a script that starts itself.
const MAX_SCRIPTS: usize = 8;
const MAX_PROGRAMS: usize = 64;
const MAX_WORD_LEN: usize = 128 << 10;

/// One command, with its quoted parts, and the operator after it.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"((?:'[^']*'|"(?:[^"\\]|\\.)*"|\\(?s:.)|[<>]&|[^;&|\n])+)([;&|\n]*)"#;
    Regex::new(pattern).expect("the pattern is valid")
});
/// `$NAME`, `${NAME}`, or the `${NAME:+:$NAME}` with which search paths are extended.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(\w+)|\$\{(\w+)(:\+:)?[^}]*\}").expect("the pattern is valid"));

fn is_shell(program: &str) -> bool {
    SHELLS.contains(&file_name(program))
}

/// Whether the command is a shell that will read its commands from the user.
pub fn is_interactive(words: &[String]) -> bool {
    is_shell(&words[0]) && words[1..].iter().all(|word| word.starts_with('-'))
}

pub fn named_programs(words: &[String], environment: &EnvironmentBlock) -> Vec<NamedProgram> {
    let mut state = ShellState {
        variables: environment.pairs().collect(),
        folder: std::env::current_dir().unwrap_or_default(),
    };
    let mut reader = ScriptReader { found: Vec::new(), is_certain: true, scripts: 0 };
    reader.command(words, &mut state);
    reader.found
}

/// What a shell hands on to its programs.
#[derive(Clone)]
struct ShellState {
    variables: HashMap<String, String>,
    folder: PathBuf,
}

impl ShellState {
    fn expand(&self, word: &str) -> String {
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            match self.variables.get(name) {
                _ if name == "PWD" => self.folder.to_string_lossy().into_owned(),
                Some(value) if value.len() > MAX_WORD_LEN => String::new(),
                Some(value) if found.get(3).is_some() => format!(":{value}"),
                value => value.cloned().unwrap_or_default(),
            }
        };
        VARIABLE.replace_all(word, value).into_owned()
    }

    /// The real path of the file that this word starts.
    fn locate(&self, program: &str) -> Option<PathBuf> {
        let path = if program.contains('/') { "" } else { self.variables.get("PATH")? };
        let mut places = path.split(':').map(|folder| self.folder.join(folder).join(program));
        places.find(|place| place.is_file())?.canonicalize().ok()
    }
}

struct ScriptReader {
    found: Vec<NamedProgram>,
    /// Whether the shell is sure to have come this far. Any program's failure may end it.
    is_certain: bool,
    scripts: usize,
}

impl ScriptReader {
    fn script(&mut self, text: &str, state: &mut ShellState) {
        self.scripts += 1;
        if self.scripts > MAX_SCRIPTS {
            return;
        }
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().starts_with('#')).collect();
        for found in COMMAND.captures_iter(&lines.join("\n")) {
            let words = shlex::split(&found[1]).unwrap_or_default();
            let words: Vec<_> = words.iter().map(|word| state.expand(word)).collect();
            let is_setting = self.command(&words, state);
            self.is_certain &= is_setting || &found[2] == "|";
        }
    }

    /// Follows one command, and returns whether it only changes the shell's own state.
    fn command(&mut self, words: &[String], shell: &mut ShellState) -> bool {
        let (mut state, mut rest, mut is_wrapped) = (shell.clone(), words, false);
        while let [word, after @ ..] = rest {
            let is_option = word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            match word.split_once('=').filter(|(name, _)| !name.contains(['/', '-'])) {
                Some((name, value)) => drop(state.variables.insert(name.into(), value.into())),
                None if WRAPPERS.contains(&file_name(word)) => is_wrapped = true,
                None if is_wrapped && is_option => {}
                None => break,
            }
            rest = after;
        }
        match rest {
            [] => *shell = state,
            [word, ..] if word == "set" => {}
            [word, folder, ..] if word == "cd" => shell.folder.push(folder),
            [word, path, ..] if word == "." || word == "source" => {
                self.script(&read_script(&shell.folder.join(path)), shell);
            }
            [program, arguments @ ..] => {
                self.program(program, arguments, state);
                return false;
            }
        }
        true
    }

    fn program(&mut self, name: &str, arguments: &[String], mut state: ShellState) -> Option<()> {
        let path = (self.found.len() < MAX_PROGRAMS).then(|| state.locate(name))??;
        let script = if is_shell(name) {
            let at = arguments.iter().position(|word| !word.starts_with('-'))?;
            let is_inline = |option: &String| !option.starts_with("--") && option.contains('c');
            match arguments[..at].iter().any(is_inline) {
                true => arguments[at].clone(),
                false => read_script(&state.folder.join(&arguments[at])),
            }
        } else {
            let text = read_script(&path);
            let interpreter = text.strip_prefix("#!").and_then(|rest| rest.lines().next());
            if !interpreter.is_some_and(|line| line.split_whitespace().any(is_shell)) {
                let (program, arguments) = (path.to_str()?.into(), arguments.iter());
                let invocation = Invocation::new(
                    program,
                    arguments.map(String::as_str),
                    &state.variables,
                    state.folder,
                );
                self.found.push(NamedProgram { invocation, certainly_ran: self.is_certain });
                return Some(());
            }
            text
        };
        self.script(&script, &mut state);
        Some(())
    }
}
