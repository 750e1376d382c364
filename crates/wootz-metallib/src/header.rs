//! What a library says about itself.

use crate::{FileType, Function, LanguageVersion, Platform, Version};

/// The versions and the target of a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The version of the container format: 1.2.2 to 1.2.9 so far.
    pub file_version: Version,
    /// What the library is for.
    pub file_type: FileType,
    /// Whether this is a stub, which is only for linking against.
    pub is_stub: bool,
    /// Whether the target is macOS or Mac Catalyst. Unlike `platform`, every file version records this.
    pub is_macos: bool,
    /// The target's operating system.
    pub platform: Platform,
    /// The oldest version of that system that the library supports, or 0.0.0 before file version 1.2.6.
    pub platform_version: Version,
    /// Whether the target has 64-bit pointers. False before file version 1.2.6, which does not record it.
    pub is_64_bit: bool,
}

/// For each AIR version, the file version (1.2.x) and the macOS release that Apple's compiler pairs it with.
const RELEASES: [(LanguageVersion, u32, u32); 7] = [
    (LanguageVersion::new(2, 3), 5, 11),
    (LanguageVersion::new(2, 4), 6, 12),
    (LanguageVersion::new(2, 5), 7, 13),
    (LanguageVersion::new(2, 6), 7, 14),
    (LanguageVersion::new(2, 7), 8, 15),
    (LanguageVersion::new(2, 8), 9, 26),
    (LanguageVersion::new(2, 9), 9, 27),
];

impl Header {
    pub(crate) const FIRST_WITH_EXTENSION: Version = Version::new(1, 2, 3);
    pub(crate) const FIRST_WITH_PLATFORM: Version = Version::new(1, 2, 6);
    pub(crate) const FIRST_WITH_REFLECTION: Version = Version::new(1, 2, 7);

    /// An executable for the oldest macOS whose format can hold these functions.
    pub(crate) fn for_functions(functions: &[Function]) -> Self {
        let air = functions.iter().map(|function| function.air_version).max().unwrap_or_default();
        let has_reflection = functions.iter().any(|function| function.reflection_data.is_some());
        let suffices = |(newest_air, patch, _): &(LanguageVersion, u32, u32)| {
            air <= *newest_air && (!has_reflection || *patch >= Self::FIRST_WITH_REFLECTION.patch)
        };
        let (_, patch, macos) = RELEASES.into_iter().find(suffices).unwrap_or(RELEASES[RELEASES.len() - 1]);
        let file_version = Version::new(1, 2, patch);
        let has_platform = file_version >= Self::FIRST_WITH_PLATFORM;
        Self {
            file_version,
            file_type: FileType::EXECUTABLE,
            is_stub: false,
            is_macos: true,
            platform: if has_platform { Platform::MACOS } else { Platform::UNSPECIFIED },
            platform_version: Version::new(if has_platform { macos } else { 0 }, 0, 0),
            is_64_bit: has_platform,
        }
    }
}
