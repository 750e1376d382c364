//! Functions and libraries from what AIR modules say about themselves.

use wootz_bitcode::air::{self, Cursor, Malformed};

use crate::derive::{malformed, parse};
use crate::edit::check_names;
use crate::{
    DataType, Error, ErrorKind, Function, FunctionConstant, FunctionType, Header, LanguageVersion, Library,
    Module, Platform, Result, Version,
};

impl Function {
    /// The kernels and visible functions that a module defines, with their versions and function constants, and
    /// with no reflection data. They share the module.
    ///
    /// # Errors
    /// The module is malformed, has no entry point, or has one of another type: those need tags that this crate does
    /// not make.
    pub fn from_module(module: &Module) -> Result<Vec<Self>> {
        writable(functions(module, &parse(module.bytes())?)?)
    }
}

impl Library {
    /// An executable library of [the modules' functions](Function::from_module), with derived reflection data.
    ///
    /// Like Apple's `metallib`, this takes the platform and its version from the first module's target triple. So
    /// with the oldest first, the library loads on old systems, and its newer functions run on those that have them.
    ///
    /// # Errors
    /// Two functions have one name, or two modules are for different platforms. Also the errors of
    /// [`Function::from_module`] and [`derive_reflection`](Self::derive_reflection).
    pub fn from_modules(modules: &[Module]) -> Result<Self> {
        Self::link(modules, Self::derive_reflection)
    }

    /// As [`from_modules`](Self::from_modules), with no reflection data.
    ///
    /// # Errors
    /// Those of [`from_modules`](Self::from_modules), but for derivation.
    pub fn from_modules_without_reflection(modules: &[Module]) -> Result<Self> {
        Self::link(modules, |_| Ok(()))
    }

    fn link(modules: &[Module], reflect: impl FnOnce(&mut Self) -> Result<()>) -> Result<Self> {
        let (mut all, mut first) = (Vec::new(), None);
        for (index, module) in modules.iter().enumerate() {
            let read = parse(module.bytes())
                .and_then(|parsed| Ok((writable(functions(module, &parsed)?)?, Target::of(&parsed.triple)?)));
            let (functions, next) =
                read.map_err(|error| error.about(format_args!("module {}", index + 1)))?;
            all.extend(functions);
            let (Target { platform, .. }, _) = *first.get_or_insert((next, all.len()));
            if platform != next.platform {
                let message =
                    format!("module {} is for {}, but the first is for {platform}", index + 1, next.platform);
                return Err(Error::invalid(message));
            }
        }
        check_names([].iter(), &all)?;
        let mut library = Self::new(all);
        reflect(&mut library)?;
        if let Some((target, count)) = first {
            library.header = target.stamp(Header::for_functions(&library.functions[..count]));
        }
        Ok(library)
    }

    /// What a module is read as where a library is expected. It has every entry point, whatever its type.
    pub(crate) fn from_bare_module(module: &Module) -> Result<Self> {
        let parsed = parse(module.bytes())?;
        let mut library = Self::new(functions(module, &parsed)?);
        // This leaves the library as it is if it fails, and asking for a signature then gives the reason.
        let _ = library.derive_reflection();
        let header = Header::for_functions(&library.functions);
        library.header = Target::parse(&parsed.triple).map_or(header, |target| target.stamp(header));
        Ok(library)
    }
}

fn unsupported(message: String) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

fn functions(module: &Module, parsed: &wootz_bitcode::Module) -> Result<Vec<Function>> {
    let entries = air::entry_points(parsed).map_err(malformed)?;
    if entries.is_empty() {
        return Err(Error::invalid("the module has no kernel and no visible function"));
    }
    let air_version = version(parsed, "air.version").map_err(malformed)?;
    let metal_version = version(parsed, "air.language_version").map_err(malformed)?;
    let constants = air::function_constants(parsed).map_err(malformed)?;

    // Metadata shares its strings, whereas each function gets its own copy of its name and of every constant.
    let constants_size: usize =
        constants.iter().map(|constant| size_of::<FunctionConstant>() + constant.name.len()).sum();
    let size = entries
        .iter()
        .fold(0, |size: usize, entry| size.saturating_add(entry.function.name.len() + constants_size));
    if size / crate::derive::MAX_EXPANSION > module.bytes().len() {
        return Err(Error::new(
            ErrorKind::LimitExceeded,
            "the module lists far more functions and constants than it holds",
        ));
    }

    let constants = constants.iter().map(constant).collect::<Result<Vec<_>>>()?;
    let function = |entry: &air::EntryPoint| {
        let mut function = Function::new(&entry.function.name, module.clone(), air_version, metal_version);
        function.layout.lacks_tags = !["kernel", "visible"].contains(&entry.stage);
        Function { function_type: function_type(entry), constants: constants.clone(), ..function }
    };
    Ok(entries.iter().map(function).collect())
}

fn function_type(entry: &air::EntryPoint) -> FunctionType {
    match entry.stage {
        "kernel" => FunctionType::KERNEL,
        "visible" => FunctionType::VISIBLE,
        "vertex" => FunctionType::VERTEX,
        "fragment" => FunctionType::FRAGMENT,
        "intersection" => FunctionType::INTERSECTION,
        "mesh" => FunctionType::MESH,
        "object" => FunctionType::OBJECT,
        _ => FunctionType::EXTERN,
    }
}

fn writable(functions: Vec<Function>) -> Result<Vec<Function>> {
    let Some(other) = functions.iter().find(|function| function.layout.lacks_tags) else {
        return Ok(functions);
    };
    let rule = "only kernels and visible functions can be made from a module";
    Err(unsupported(format!("`{}` is a function of type `air.{}`: {rule}", other.name, other.function_type)))
}

fn version(module: &wootz_bitcode::Module, name: &str) -> std::result::Result<LanguageVersion, Malformed> {
    let id = module.named_metadata(name).first().ok_or_else(|| Malformed(format!("`{name}` is missing")))?;
    let mut tuple = Cursor::new(module, *id, name)?;
    tuple.take_key("Metal");
    let mut part =
        || u16::try_from(tuple.integer(name)?).map_err(|_| Malformed(format!("`{name}` is out of range")));
    Ok(LanguageVersion::new(part()?, part()?))
}

fn constant(
    &air::FunctionConstant { name, type_name, index, required, .. }: &air::FunctionConstant,
) -> Result<FunctionConstant> {
    let refuse = |what| {
        unsupported(format!("the function constant {name:?} has the {what}, which a library cannot list"))
    };
    let data_type = DataType::from_name(type_name).ok_or_else(|| refuse(format!("type {type_name:?}")))?;
    let index = u16::try_from(index).map_err(|_| refuse(format!("index {index}")))?;
    Ok(FunctionConstant::new(name, data_type, index, required))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Target {
    platform: Platform,
    version: Version,
}

impl Target {
    /// Reads a triple such as `air64_v28-apple-ios26.2.0-simulator`.
    fn of(triple: &str) -> Result<Self> {
        Self::parse(triple)
            .ok_or_else(|| unsupported(format!("the target {triple:?} is not a known one of AIR")))
    }

    fn stamp(self, header: Header) -> Header {
        let is_macos = [Platform::MACOS, Platform::MAC_CATALYST].contains(&self.platform);
        Header { platform: self.platform, platform_version: self.version, is_macos, ..header }
    }

    fn parse(triple: &str) -> Option<Self> {
        let (architecture, rest) = triple.split_once("-apple-")?;
        let (system, environment) = rest.split_once('-').unwrap_or((rest, ""));
        let (name, version) =
            system.split_at(system.find(|c: char| c.is_ascii_digit()).unwrap_or(system.len()));
        let platform = match (name, environment) {
            ("macosx" | "macos", "") => Platform::MACOS,
            ("ios", "") => Platform::IOS,
            ("ios", "simulator") => Platform::IOS_SIMULATOR,
            ("ios", "macabi") => Platform::MAC_CATALYST,
            ("tvos", "") => Platform::TVOS,
            ("tvos", "simulator") => Platform::TVOS_SIMULATOR,
            ("watchos", "") => Platform::WATCHOS,
            ("watchos", "simulator") => Platform::WATCHOS_SIMULATOR,
            ("xros", "") => Platform::VISIONOS,
            ("xros", "simulator") => Platform::VISIONOS_SIMULATOR,
            _ => return None,
        };
        let mut parts = version.split_terminator('.');
        let mut part = || parts.next().map_or(Some(0), |digits| digits.parse().ok());
        let version = Version::new(part()?, part()?, part()?);
        architecture.starts_with("air64").then_some(Self { platform, version })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triples_give_a_platform_and_its_version() {
        let target = |platform, major, minor, patch| {
            Some(Target { platform, version: Version::new(major, minor, patch) })
        };
        assert_eq!(Target::parse("air64-apple-macosx13.2.1"), target(Platform::MACOS, 13, 2, 1));
        assert_eq!(
            Target::parse("air64_v28-apple-ios26.2.0-simulator"),
            target(Platform::IOS_SIMULATOR, 26, 2, 0)
        );
        assert_eq!(Target::parse("air64-apple-xros1.1"), target(Platform::VISIONOS, 1, 1, 0));
        assert_eq!(Target::parse("air64-apple-tvos"), target(Platform::TVOS, 0, 0, 0));
        for other in ["", "arm64-apple-macosx14.0.0", "air64-apple-plan9", "air64-apple-ios1.x"] {
            assert_eq!(Target::parse(other), None, "{other}");
        }
    }
}
