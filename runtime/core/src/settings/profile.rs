//! Profiles: files of `OCL_NAME = value` lines. The presets are such files, embedded.

use std::io::Read;
use std::path::Path;

use super::value::expand_home;
use super::{SettingError, Settings};

const PRESETS: [(&str, &str); 3] = [
    ("game", include_str!("../../../../profiles/game.profile")),
    ("media", include_str!("../../../../profiles/media.profile")),
    ("debug", include_str!("../../../../profiles/debug.profile")),
];

const VERSION: &str = "1";
const SIZE_LIMIT: u64 = 1 << 20;

impl Settings {
    /// Takes the values of a preset (`game`, `media` or `debug`) or of a profile file, and returns what was wrong
    /// with the lines that it left out.
    pub fn apply_profile(&mut self, name: impl AsRef<Path>) -> Vec<SettingError> {
        let name = name.as_ref();
        self.profile = Some(name.into());
        let reasons = match PRESETS.iter().find(|preset| name == Path::new(preset.0)) {
            Some((_, text)) => self.apply_text(text.as_bytes()),
            None => match read(name) {
                Ok(text) => self.apply_text(&text),
                Err(error) => vec![format!("it is not game, media, debug or a readable file: {error}")],
            },
        };
        let name = name.display().to_string();
        reasons.into_iter().map(|reason| SettingError::Profile { name: name.clone(), reason }).collect()
    }

    /// Takes lines in the form of a profile, and returns what was wrong with those that it left out.
    pub fn apply_text(&mut self, text: &[u8]) -> Vec<String> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let mut errors = Vec::new();
        for (number, line) in (1..).zip(lines(text).map(<[u8]>::trim_ascii)) {
            if line.is_empty() || line.starts_with(b"#") {
                continue;
            }
            let Some(equals) = line.iter().position(|&byte| byte == b'=') else {
                errors.push(format!("line {number} is not of the form OCL_NAME = value"));
                continue;
            };
            let value = &*cruller_host::file::name_from_bytes(line[equals + 1..].trim_ascii());
            match String::from_utf8_lossy(&line[..equals]).trim() {
                "version" if value == VERSION => {}
                "version" => {
                    errors
                        .push(format!("it has version {value:?}, and this release reads version {VERSION}"));
                    break;
                }
                "OCL_PROFILE" => errors.push(format!("line {number}: a profile cannot name another")),
                variable => {
                    if let Err(error) = self.set(variable, value) {
                        errors.push(format!("line {number}: {error}"));
                    }
                }
            }
        }
        errors
    }
}

/// A line ends in LF, CRLF or CR.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let path = expand_home(path).ok_or_else(|| std::io::Error::other("there is no home folder"))?;
    let mut text = Vec::new();
    if std::fs::File::open(path)?.take(SIZE_LIMIT + 1).read_to_end(&mut text)? as u64 > SIZE_LIMIT {
        return Err(std::io::Error::other("it is over 1 MiB"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::{PRESETS, Settings};

    #[test]
    fn presets_are_valid_and_keep_results() {
        for (name, _) in PRESETS {
            let mut settings = Settings::default();
            assert_eq!(settings.apply_profile(name), []);
            assert!(settings.strict_conformance && settings.cpu_level == Settings::default().cpu_level);
        }
    }

    #[test]
    fn a_file_from_another_editor_reads_like_a_clean_one() {
        let lines: [&[u8]; 5] =
            [b"\xef\xbb\xbfversion=1", b"# caf\xe9", b"OCL_THREADS = 3", b"?", b"OCL_PERF_MAP=1"];
        for ending in ["\n", "\r\n", "\r"] {
            let mut settings = Settings::default();
            assert_eq!(
                settings.apply_text(&lines.join(ending.as_bytes())),
                ["line 4 is not of the form OCL_NAME = value"]
            );
            assert_eq!(settings, Settings::default().threads(3).perf_map(true));
        }
    }

    #[test]
    fn a_leading_tilde_is_the_home_folder() {
        let mut settings = Settings::default();
        assert_eq!(settings.apply_text(b"OCL_CACHE_DIR = ~/kernels\nOCL_TRACE = ~draft/~"), [""; 0]);
        assert_eq!(settings.cache_dir, Some(std::env::home_dir().unwrap().join("kernels")));
        assert_eq!(settings.trace, Some("~draft/~".into()));
    }

    #[test]
    fn mutated_profiles_give_errors_or_values_that_read_back() {
        let mut random = fastrand::Rng::with_seed(7);
        let clean = Settings::TABLE.iter().map(|row| format!("{}={}\n", row.variable, row.default));
        let clean = clean.collect::<String>().into_bytes();
        for _ in 0..2000 {
            let mut text = clean.clone();
            for _ in 0..8 {
                let byte = random.choice(*b"0199999.,%=-\n kM").unwrap();
                text.insert(random.usize(..text.len()), byte);
            }
            let (mut settings, mut again) = (Settings::default(), Settings::default());
            settings.apply_text(&text);
            for row in Settings::TABLE {
                again.set(row.variable, row.value(&settings)).unwrap();
            }
            assert_eq!(settings, again);
        }
    }
}
