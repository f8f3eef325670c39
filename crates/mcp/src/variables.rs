//! What `${…}`, `~` and `envFile` stand for in a file of servers, as editors read them.

use std::collections::HashMap;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

#[derive(Debug, Default)]
pub(crate) struct Variables {
    workspace: PathBuf,
    /// The defaults of the file's `inputs`.
    inputs: HashMap<String, String>,
}

impl Variables {
    pub fn new(file: &Path, inputs: HashMap<String, String>) -> std::io::Result<Self> {
        let file = std::path::absolute(file)?;
        // A project's file is hidden, or in a hidden folder: `.mcp.json`, `.vscode/mcp.json`.
        let is_hidden = |path: &&Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let project = file.ancestors().take(2).filter(is_hidden).last().and_then(Path::parent);
        let workspace = match project {
            Some(project) if dirs::home_dir().is_none_or(|home| home != project) => project.to_owned(),
            _ => std::env::current_dir()?,
        };
        Ok(Self { workspace, inputs })
    }

    /// Replaces a leading `~` and each `${NAME}`: the one way for a server to get a secret of ours.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => (self.value("userHome")?, rest),
            _ => (String::new(), text),
        };
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            expanded += before;
            expanded += &match name.split_once(":-") {
                Some((name, default)) => self.value(name).unwrap_or_else(|_| default.into()),
                None => self.value(name)?,
            };
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// A relative path starts from the workspace.
    pub fn path(&self, text: &str) -> Result<PathBuf, String> {
        Ok(self.workspace.join(self.expand(text)?))
    }

    pub fn read_env_file(&self, name: &str) -> Result<Vec<(String, String)>, String> {
        let fault = |cause: String| format!("its `envFile`, {name}, cannot be read: {cause}");
        let bytes = std::fs::read(self.path(name)?).map_err(|error| fault(error.to_string()))?;
        Ok(parse_env(&groundfloor_core::text::decode(&bytes).map_err(fault)?))
    }

    fn value(&self, name: &str) -> Result<String, String> {
        if let Some(id) = name.strip_prefix("input:") {
            let lacking = || format!("the input {id} has no default, and is not asked for here; use ${{env:NAME}}");
            return self.inputs.get(id).cloned().ok_or_else(lacking);
        }
        let value = match name {
            "workspaceFolder" | "workspaceRoot" => Some(self.workspace.display().to_string()),
            "workspaceFolderBasename" => self.workspace.file_name().map(|name| name.display().to_string()),
            "userHome" => dirs::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.into()),
            _ => std::env::var(name.trim_start_matches("env:")).ok(),
        };
        value.ok_or_else(|| format!("the variable {name} is not set"))
    }
}

/// The dotenv crates expand `$` in a value and refuse unquoted spaces, which would change secrets that editors pass on.
fn parse_env(text: &str) -> Vec<(String, String)> {
    let (mut variables, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (line, next_line) = rest.split_once('\n').unwrap_or((rest, ""));
        let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) else {
            rest = next_line;
            continue;
        };
        // A quoted value may span lines.
        let onward = &rest[line.len() - value.trim_start().len()..];
        let quote = value.trim_start().chars().next().filter(|first| "\"'`".contains(*first));
        let value = match quote.and_then(|quote| onward[1..].split_once(quote)) {
            Some((quoted, after)) => {
                rest = after.split_once('\n').map_or("", |(_, next_line)| next_line);
                if quote == Some('"') { quoted.replace("\\n", "\n") } else { quoted.into() }
            }
            None => {
                rest = next_line;
                value.split(" #").next().unwrap_or_default().trim().into()
            }
        };
        variables.push((name.trim().trim_start_matches("export ").trim().into(), value));
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workspace_is_the_project_that_holds_the_file_or_else_the_current_folder() {
        let workspace = |file: &Path| Variables::new(file, HashMap::new()).unwrap().workspace;
        for file in ["/srv/app/.vscode/mcp.json", "/srv/app/.mcp.json"] {
            assert_eq!(workspace(Path::new(file)), Path::new("/srv/app"));
        }
        for file in [PathBuf::from("/etc/mcp.json"), dirs::home_dir().unwrap().join(".cursor/mcp.json")] {
            assert_eq!(workspace(&file), std::env::current_dir().unwrap());
        }
    }

    #[test]
    fn an_env_file_gives_its_values_unchanged() {
        let text = "# A=0\nexport A=p$ss#1 two # why\n\nB = \"x\\ny\" # why\nC='one\ntwo=2'\nD=";
        let due = [("A", "p$ss#1 two"), ("B", "x\ny"), ("C", "one\ntwo=2"), ("D", "")];
        assert_eq!(parse_env(text), due.map(|(name, value)| (name.into(), value.into())));
    }
}
