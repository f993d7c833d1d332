//! Turns the built-in profiles into JSON, which is several times quicker to read than TOML at each start.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=sandbox-profiles");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    for entry in fs::read_dir("sandbox-profiles")? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|extension| extension == "toml") {
            let profile: toml::Table = toml::from_str(&fs::read_to_string(entry.path())?)?;
            fs::write(out.join(entry.file_name()).with_extension("json"), serde_json::to_vec(&profile)?)?;
        }
    }
    Ok(())
}
