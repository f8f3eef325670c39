//! `groundfloor pull` and `groundfloor models`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use groundfloor_models::{DEFAULT_MODEL, PRESETS, RETRIEVER, Store};
use indicatif::DecimalBytes;

use super::progress::model_progress;
use super::terminal::report;

#[derive(Args, Debug)]
pub struct Pull {
    /// Presets, hub repositories (owner/name) or folders of safetensors [default: the default model and the retriever]
    #[arg(value_name = "MODEL")]
    models: Vec<String>,
}

impl Pull {
    pub fn run(self) -> Result<()> {
        let store = Store::open()?;
        let models = if self.models.is_empty() { vec![DEFAULT_MODEL.into(), RETRIEVER.into()] } else { self.models };
        for spec in models {
            let model = store.fetch_verified(&spec, &mut model_progress())?;
            report(&format!("{} is ready: {}\n", model.name, model.path.display()))?;
        }
        Ok(())
    }
}

#[derive(Args, Debug)]
pub struct Models {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// List the models in the store, and the presets that can be pulled
    List,
    /// Print the path of a model's GGUF file
    Path {
        #[arg(default_value = DEFAULT_MODEL)]
        model: String,
    },
    /// Delete models, and their unfinished downloads, from the store
    Rm {
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<String>,
    },
}

impl Models {
    pub fn run(self) -> Result<()> {
        let store = Store::open()?;
        let mut out = io::stdout();
        match self.action.unwrap_or(Action::List) {
            Action::List => list(&store, &mut out)?,
            Action::Path { model } => {
                let found = store.find(&model)?;
                let found =
                    found.with_context(|| format!("`{model}` is not here yet; run `groundfloor pull {model}`"))?;
                writeln!(out, "{}", found.path.display())?;
            }
            Action::Rm { models } => {
                for model in models {
                    store.remove(&model, &mut model_progress())?;
                    report(&format!("removed {model}\n"))?;
                }
            }
        }
        Ok(())
    }
}

fn list(store: &Store, out: &mut impl Write) -> Result<()> {
    let stored = store.list()?;
    let mut rows = vec![("MODEL", "SIZE".to_owned(), "ABOUT".to_owned())];
    for model in &stored {
        let preset = PRESETS.iter().find(|preset| preset.name == model.spec);
        let summary = preset.map(|preset| format!("{}; ", preset.summary)).unwrap_or_default();
        rows.push((&model.spec, DecimalBytes(model.bytes).to_string(), format!("{summary}from {}", model.origin)));
    }
    for preset in PRESETS.iter().filter(|preset| stored.iter().all(|model| model.spec != preset.name)) {
        rows.push((preset.name, "not pulled".into(), preset.summary.into()));
    }
    let width = rows.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or_default();
    for (name, size, about) in rows {
        writeln!(out, "{name:width$}  {size:>10}  {about}")?;
    }
    Ok(())
}
