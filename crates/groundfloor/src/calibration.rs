//! Calibration files, and the one that ships for the default model.

use std::io::Write;
use std::path::{Path, PathBuf};

use groundfloor_core::Calibration;
use groundfloor_models::DEFAULT_MODEL;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const SHIPPED: &str = include_str!("../calibrations/smollm3-3b.json");

/// Heads, and the weights that they were fitted on.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    groundfloor_calibration: u32,
    model: String,
    weights: String,
    heads: Calibration,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {reason}", path.display())]
pub struct CalibrationError {
    path: PathBuf,
    reason: String,
}

/// A model's name, and the fingerprint of its weights.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub weights: String,
}

impl CalibrationFile {
    pub fn new(model: &Identity, heads: Calibration) -> Self {
        Self { groundfloor_calibration: VERSION, model: model.name.clone(), weights: model.weights.clone(), heads }
    }

    pub fn read(path: &Path) -> Result<Self, CalibrationError> {
        let text = std::fs::read_to_string(path).map_err(|error| fault(path, error))?;
        Self::parse(&text).map_err(|reason| fault(path, reason))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            groundfloor_calibration: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let damaged = |error| format!("it is not a calibration file, or is damaged: {error}");
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.groundfloor_calibration {
            VERSION => serde_json::from_str(text).map_err(damaged),
            other => {
                Err(format!("it has format {other}, and this groundfloor reads format {VERSION}; upgrade groundfloor"))
            }
        }
    }

    /// The file appears whole or not at all.
    pub fn write(&self, path: &Path) -> Result<(), CalibrationError> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            writeln!(file, "{}", serde_json::to_string(self)?)?;
            file.persist(path).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| fault(path, error))
    }

    /// The heads, if they were fitted on this model's weights. `path` is where the file was read from.
    pub(crate) fn heads_for(self, model: &Identity, path: &Path) -> Result<Calibration, CalibrationError> {
        if self.weights == model.weights {
            return Ok(self.heads);
        }
        let (fitted, given) =
            (format!("{} ({})", self.model, self.weights), format!("{} ({})", model.name, model.weights));
        Err(fault(path, format!("it was fitted on {fitted}, not on {given}; run `groundfloor calibrate` again")))
    }
}

/// The shipped heads for the default preset, whichever of its sources it came from. Any other model has none.
pub(crate) fn shipped(model: &Identity) -> Calibration {
    let file = CalibrationFile::parse(SHIPPED).expect("the shipped calibration is valid");
    if model.name == DEFAULT_MODEL || model.weights == file.weights { file.heads } else { Calibration::default() }
}

fn fault(path: &Path, reason: impl ToString) -> CalibrationError {
    CalibrationError { path: path.into(), reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_default_model_gets_the_shipped_heads() {
        let model = |name: &str| Identity { name: name.into(), weights: "0".into() };
        assert_ne!(shipped(&model(DEFAULT_MODEL)), Calibration::default());
        assert_eq!(shipped(&model("other")), Calibration::default());
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = CalibrationFile::parse(r#"{"groundfloor_calibration": 2, "heads": 5}"#).err().unwrap();
        assert!(error.contains("format 2"), "{error}");
    }
}
