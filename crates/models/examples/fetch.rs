//! Fetches each model named on the command line, and prints its GGUF file.

use groundfloor_models::{Error, Store};

fn main() -> Result<(), Error> {
    let store = Store::open()?;
    for spec in std::env::args().skip(1) {
        let model = store.fetch(&spec, &mut |progress| {
            if progress.done == progress.total {
                eprintln!("{:?}: {}", progress.stage, progress.subject);
            }
        })?;
        println!("{}", model.path.display());
    }
    Ok(())
}
