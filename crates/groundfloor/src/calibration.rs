//! Calibration files, and those that ship.

use std::path::Path;

use groundfloor_core::Calibration;
use groundfloor_files::write_atomically;
use groundfloor_models::{PRESETS, Preset};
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
        let json = serde_json::to_vec(self).map_err(|error| FileError::new(path, error))?;
        write_atomically(path, &[&json, b"\n"]).map_err(|error| FileError::new(path, error))
    }

    /// The given file, if it was fitted on this model's weights, or else what ships for such a model.
    pub(crate) fn choose(given: Option<(Self, &Path)>, model: &Identity, reads: Reads) -> Result<Self, FileError> {
        let Some((file, path)) = given else { return Ok(shipped(model, reads)) };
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

/// What the heads of a model can read.
#[derive(Clone, Copy)]
pub(crate) enum Reads {
    /// The logits of this preset's checkpoint, or of weights that are no preset's.
    Logits(Option<&'static Preset>),
    /// Only words and the retriever's vectors, so that all such models can share their heads.
    Words,
}

/// The preset whose shipped heads were fitted on a file with this very fingerprint.
pub(crate) fn preset_with_weights(weights: &str) -> Option<&'static Preset> {
    let file = OF_PRESETS.into_iter().map(parse_shipped).find(|file| file.weights == weights)?;
    PRESETS.iter().find(|preset| preset.name == file.model)
}

fn shipped(model: &Identity, reads: Reads) -> CalibrationFile {
    let own = match reads {
        Reads::Words => Some(parse_shipped(WITHOUT_LOGITS)),
        Reads::Logits(Some(preset)) => OF_PRESETS.into_iter().map(parse_shipped).find(|file| file.model == preset.name),
        Reads::Logits(None) => None,
    };
    own.unwrap_or_else(|| CalibrationFile::new(model, Calibration::default(), None))
}

fn parse_shipped(text: &str) -> CalibrationFile {
    CalibrationFile::parse(text).expect("the shipped calibrations are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heads_follow_the_weights_and_never_the_name() {
        for file in OF_PRESETS.map(parse_shipped) {
            let preset = preset_with_weights(&file.weights);
            assert!(preset.unwrap().template.is_some(), "heads belong to one prompt");
            let renamed = Identity { name: "mine".into(), weights: "another quantization".into() };
            assert_eq!(shipped(&renamed, Reads::Logits(preset)).heads, file.heads);

            let namesake = Identity { name: file.model, weights: "a fine-tune".into() };
            let heads = shipped(&namesake, Reads::Logits(preset_with_weights(&namesake.weights))).heads;
            assert_eq!(heads, Calibration::default());
        }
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
