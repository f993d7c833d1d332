//! Durations, sizes and times as users write and read them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A number, or a number with a unit.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a text such as \"10m\" or \"2G\"")]
enum Amount {
    Number(f64),
    Text(String),
}

impl Amount {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Number(number) => number.to_string().parse(),
            Self::Text(text) => text.parse(),
        }
    }
}

/// A length of time: `90`, `1.5`, `30s`, `10m`, `1h 30m`. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Amount", into = "Amount")]
pub(crate) struct Span(pub Duration);

impl Span {
    /// Far enough to mean "never", and near enough that no clock overflows.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

    /// Zero means "no limit".
    pub fn limit(self) -> Option<Duration> {
        Some(self.0).filter(|time| !time.is_zero())
    }
}

impl From<Duration> for Span {
    fn from(time: Duration) -> Self {
        Self(time.min(Self::LONGEST))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text.trim()).ok(),
        };
        time.map(Self::from)
            .ok_or_else(|| format!("`{text}` is no duration; write one such as 90, 30s or 10m"))
    }
}

impl TryFrom<Amount> for Span {
    type Error = String;

    fn try_from(amount: Amount) -> Result<Self, String> {
        amount.parse()
    }
}

impl From<Span> for Amount {
    fn from(span: Span) -> Self {
        Self::Text(span.to_string())
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes: `4096`, `512K`, `2GiB`. Units are powers of 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Amount", into = "Amount")]
pub(crate) struct Size(pub u64);

const UNITS: [&str; 5] = ["", "K", "M", "G", "T"];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.trim().to_ascii_uppercase();
        let (number, unit) = upper.split_at(upper.find(char::is_alphabetic).unwrap_or(upper.len()));
        let unit = unit.strip_suffix("IB").or_else(|| unit.strip_suffix('B')).unwrap_or(unit);
        match (number.trim().parse::<f64>(), UNITS.iter().position(|known| *known == unit)) {
            (Ok(number), Some(power)) if number >= 0.0 => {
                Ok(Self((number * 1024f64.powi(power as i32)) as u64))
            }
            _ => Err(format!("`{text}` is no size; write one such as 512M or 2G")),
        }
    }
}

impl TryFrom<Amount> for Size {
    type Error = String;

    fn try_from(amount: Amount) -> Result<Self, String> {
        amount.parse()
    }
}

impl From<Size> for Amount {
    fn from(size: Size) -> Self {
        Self::Text(size.to_string())
    }
}

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power =
            if self.0 == 0 { 0 } else { (self.0.trailing_zeros() as usize / 10).min(UNITS.len() - 1) };
        write!(f, "{}{}", self.0 >> (10 * power), UNITS[power])
    }
}

/// The time since the Unix epoch.
pub(crate) fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// A moment as RFC 3339 text, to the second.
pub(crate) fn timestamp(since_epoch: Duration) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_epoch.min(Span::LONGEST * 10)).to_string()
}

/// Seconds, to the millisecond.
pub(crate) fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

/// A name that no other process makes, and that sorts by age.
pub(crate) fn unique_name() -> String {
    use std::hash::BuildHasher;
    let random = std::hash::RandomState::new().hash_one(std::process::id());
    format!("{:014x}{:06x}", now().as_micros(), random & 0xff_ffff)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        for (text, millis) in
            [("90", 90_000), ("1.5", 1500), ("10m", 600_000), ("1h 1s", 3_601_000), ("5ms", 5)]
        {
            assert_eq!(text.parse::<Span>().unwrap().0.as_millis(), millis, "{text}");
        }
        for (text, bytes) in [("7", 7), ("1k", 1024), ("1.5 MiB", 3 << 19), ("2GB", 2 << 30)] {
            assert_eq!(text.parse::<Size>().unwrap().0, bytes, "{text}");
        }
        for bad in ["", "-1", "soon", "nan", "1x"] {
            assert!(bad.parse::<Span>().is_err() && bad.parse::<Size>().is_err(), "{bad}");
        }
    }
}
