//! Calibration files, and those that ship.

use std::io::Write;
use std::path::Path;

use groundfloor_core::Calibration;
use serde::{Deserialize, Serialize};

use crate::files::{self, FileError};

/// Format 2 added the threshold.
const VERSION: u32 = 2;
const WITHOUT_LOGITS: &str = include_str!("../calibrations/no-logits.json");
const OF_PRESETS: [&str; 2] =
    [include_str!("../calibrations/smollm3-3b.json"), include_str!("../calibrations/smollm2-1.7b.json")];

/// Heads, and the weights that they were fitted on.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CalibrationFile {
    groundfloor_calibration: u32,
    model: String,
    weights: String,
    /// Replies with less confidence than this climb.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f32>,
    pub(crate) heads: Calibration,
}

/// A model's name, and the fingerprint of its weights.
#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub weights: String,
}

impl CalibrationFile {
    pub fn new(model: &Identity, heads: Calibration, threshold: Option<f32>) -> Self {
        Self {
            groundfloor_calibration: VERSION,
            model: model.name.clone(),
            weights: model.weights.clone(),
            threshold,
            heads,
        }
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        files::read(path, Self::parse)
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            groundfloor_calibration: u32,
        }
        let damaged = |error| format!("it is not a calibration file, or is damaged: {error}");
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.groundfloor_calibration {
            1..=VERSION => serde_json::from_str(text).map_err(damaged),
            other => {
                Err(format!("it has format {other}, and this groundfloor reads up to {VERSION}; upgrade groundfloor"))
            }
        }
    }

    /// The file appears whole or not at all.
    pub fn write(&self, path: &Path) -> Result<(), FileError> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
            writeln!(file, "{}", serde_json::to_string(self)?)?;
            file.as_file().sync_all()?;
            file.persist(path).map(drop).map_err(std::io::Error::from)
        };
        write().map_err(|error| FileError::new(path, error))
    }

    /// The given file, if it was fitted on this model's weights, or else what ships for such a model.
    pub(crate) fn choose(given: Option<(Self, &Path)>, model: &Identity, has_logits: bool) -> Result<Self, FileError> {
        let Some((file, path)) = given else { return Ok(shipped(model, has_logits)) };
        if file.weights == model.weights {
            return Ok(file);
        }
        let (fitted, given) =
            (format!("{} ({})", file.model, file.weights), format!("{} ({})", model.name, model.weights));
        Err(FileError::new(
            path,
            format!("it was fitted on {fitted}, not on {given}; run `groundfloor calibrate` again"),
        ))
    }
}

/// Some presets have heads of their own, whichever of their sources they came from. Those for a model without logits
/// read only words and the retriever's vectors, so all such models share them. Any other model has none.
fn shipped(model: &Identity, has_logits: bool) -> CalibrationFile {
    let parse = |text| CalibrationFile::parse(text).expect("the shipped calibrations are valid");
    if !has_logits {
        return parse(WITHOUT_LOGITS);
    }
    let own = OF_PRESETS.into_iter().map(parse).find(|file| file.model == model.name || file.weights == model.weights);
    own.unwrap_or_else(|| CalibrationFile::new(model, Calibration::default(), None))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_gets_no_heads_but_its_own() {
        let model = |name: &str| Identity { name: name.into(), weights: "0".into() };
        for preset in [groundfloor_models::DEFAULT_MODEL, "smollm2-1.7b"] {
            let file = shipped(&model(preset), true);
            assert!(file.model == preset && file.heads != Calibration::default(), "{preset}");
        }
        assert_eq!(shipped(&model("other"), true).heads, Calibration::default());
    }

    #[test]
    fn a_file_of_the_first_format_opens_whole() {
        let head = r#"{"fits":{"bias":1.5,"signals":{"urge":2.0},"states":{"opening":{"bias":0.5,"weights":[1.0]}}}}"#;
        let file = CalibrationFile::parse(&format!(
            r#"{{"groundfloor_calibration":1,"model":"m","weights":"w","heads":{head}}}"#
        ))
        .unwrap();
        assert_eq!((serde_json::to_string(&file.heads).unwrap().as_str(), file.threshold), (head, None));
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = CalibrationFile::parse(r#"{"groundfloor_calibration": 3, "heads": 5}"#).err().unwrap();
        assert!(error.contains("format 3"), "{error}");
    }
}
