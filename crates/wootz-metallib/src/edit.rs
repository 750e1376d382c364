//! Edits that keep the parts of a library consistent with one another.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use wootz_bitcode::Strip;

use crate::{
    Bytes, Error, ErrorKind, Function, FunctionType, Library, Module, Result, SourceArchive, Sources, derive,
};

impl Library {
    /// Adds a function at the end.
    ///
    /// # Errors
    /// The library already has a function of that name.
    pub fn add(&mut self, function: Function) -> Result<()> {
        if self.function(&function.name).is_some() {
            return Err(taken(&function.name));
        }
        self.functions.push(function);
        Ok(())
    }

    /// Puts a function in the place of the one with the same name, and returns that.
    ///
    /// # Errors
    /// The library has no function of that name.
    pub fn replace(&mut self, function: Function) -> Result<Function> {
        let index = self.index_to_drop(&function.name)?;
        Ok(std::mem::replace(&mut self.functions[index], function))
    }

    /// Removes a function and returns it. To remove many, use `functions.retain`.
    ///
    /// Its module, reflection data and source archive go with it, unless another function shares them.
    ///
    /// # Errors
    /// The library has no function of that name.
    pub fn remove(&mut self, name: &str) -> Result<Function> {
        let index = self.index_to_drop(name)?;
        Ok(self.functions.remove(index))
    }

    /// Adds those of another library's functions that `select` accepts, with what they need from it: their source
    /// archives, under new ids where the old ones are taken, and its linked libraries and imports.
    ///
    /// # Errors
    /// This library already has a function of one of the names. It is then unchanged.
    pub fn add_from(&mut self, other: &Library, mut select: impl FnMut(&Function) -> bool) -> Result<()> {
        let mut added: Vec<_> = other.functions.iter().filter(|function| select(function)).cloned().collect();
        check_names(self.functions.iter(), &added)?;
        self.adopt(other, &mut added);
        self.functions.append(&mut added);
        Ok(())
    }

    /// Replaces a function with its namesake in another library, bringing along what [`add_from`](Self::add_from)
    /// does, and returns the old one.
    ///
    /// # Errors
    /// Either library has no function of that name. This one is then unchanged.
    pub fn replace_from(&mut self, other: &Library, name: &str) -> Result<Function> {
        let mut function = other.functions[other.index_of(name)?].clone();
        let index = self.index_to_drop(name)?;
        self.adopt(other, std::slice::from_mut(&mut function));
        Ok(std::mem::replace(&mut self.functions[index], function))
    }

    /// Removes the embedded sources, those that are recorded inside modules, and each function's `source_id`.
    ///
    /// # Errors
    /// A module's bitcode is damaged, or has sources and cannot be rewritten. The library is then unchanged.
    pub fn strip_sources(&mut self) -> Result<()> {
        self.strip_modules(Strip::Sources)?;
        self.sources = None;
        self.functions.iter_mut().for_each(|function| function.source_id = None);
        Ok(())
    }

    /// Removes each function's `debug_info` and `dependencies`, and the lines, variables and paths in its module.
    ///
    /// # Errors
    /// A module's bitcode is damaged, or has those and cannot be rewritten. The library is then unchanged.
    pub fn strip_debug_info(&mut self) -> Result<()> {
        self.strip_modules(Strip::DebugInfo)?;
        for function in &mut self.functions {
            function.debug_info = None;
            function.dependencies.clear();
        }
        Ok(())
    }

    fn strip_modules(&mut self, part: Strip) -> Result<()> {
        let mut stripped = Vec::new();
        for indices in self.functions_by_module() {
            let function = &self.functions[indices[0]];
            match wootz_bitcode::strip(function.module.bytes(), part) {
                Ok(Some(bitcode)) => stripped.push((indices, Module::from_bitcode(&bitcode)?)),
                Err(error) if error.kind() != wootz_bitcode::ErrorKind::NotBitcode => {
                    return Err(function.blame()(derive::bitcode_error(error)));
                }
                _ => {}
            }
        }
        for (indices, module) in stripped {
            for index in indices {
                let function = &mut self.functions[index];
                // What described the module still does.
                let described = function.layout.described.as_mut().map(|(_, module)| module);
                if let Some(described) = described.filter(|old| **old == function.module.bytes) {
                    *described = module.bytes.clone();
                }
                function.module = module.clone();
            }
        }
        Ok(())
    }

    /// Removes all reflection data.
    pub fn strip_reflection(&mut self) {
        self.layout.forget_reflection();
        self.functions.iter_mut().for_each(|function| function.reflection_data = None);
    }

    /// Gives each kernel, visible function and dynamic export the reflection data of
    /// [`Function::derive_reflection`]. Other functions keep what they have.
    ///
    /// # Errors
    /// Those of [`Reflection::derive`](crate::reflection::Reflection::derive). The library is then unchanged.
    pub fn derive_reflection(&mut self) -> Result<()> {
        let mut derived = Vec::new();
        for indices in self.functions_by_module() {
            let mut parsed = None;
            // Like Apple's linker, store once what several functions of a module have in common.
            let mut previous = Bytes::default();
            // The limit on one function's data is in terms of the module, so its functions must share one too.
            let size =
                self.functions[indices[0]].module.bytes().len() + indices.len() * size_of::<Function>();
            let mut budget = size.saturating_mul(derive::MAX_EXPANSION);
            for index in indices {
                let function = &self.functions[index];
                if ![FunctionType::KERNEL, FunctionType::VISIBLE, FunctionType::UNQUALIFIED]
                    .contains(&function.function_type)
                {
                    continue;
                }
                let module = match &parsed {
                    Some(module) => module,
                    None => parsed.insert(derive::parse(function.module.bytes()).map_err(function.blame())?),
                };
                let data = function.derive_from(module)?.encode().map_err(function.blame())?;
                let stored_size = function.reflection_data.as_deref().map_or(0, <[u8]>::len);
                budget = budget.checked_sub(data.len().max(stored_size)).ok_or_else(|| {
                    let message = "the functions of its module have far more reflection data than the module could hold";
                    function.blame()(Error::new(ErrorKind::LimitExceeded, message))
                })?;
                if function.reflection_data.as_deref() != Some(&data) || function.has_stale_reflection() {
                    if *previous != *data {
                        previous = data.into();
                    }
                    derived.push((index, previous.clone()));
                }
            }
        }
        for (index, data) in derived {
            let function = &mut self.functions[index];
            function.layout.described = Some((data.clone(), function.module.bytes.clone()));
            function.reflection_data = Some(data);
        }
        Ok(())
    }

    /// For each distinct module, in order of first use, the indices of the functions that share it.
    pub(crate) fn functions_by_module(&self) -> Vec<Vec<usize>> {
        let (mut positions, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
        for (index, function) in self.functions.iter().enumerate() {
            let position = *positions.entry(function.module.bytes.identity()).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(index);
        }
        groups
    }

    fn index_of(&self, name: &str) -> Result<usize> {
        let index = self.functions.iter().position(|function| function.name == name);
        index.ok_or_else(|| Error::invalid(format!("the library has no function `{name}`")))
    }

    /// Finds a function that is about to go, and lets its source archive go with it.
    fn index_to_drop(&mut self, name: &str) -> Result<usize> {
        let index = self.index_of(name)?;
        let id = self.functions[index].source_id.as_ref();
        let archives = self.sources.iter_mut().flat_map(|sources| &mut sources.archives);
        archives.for_each(|archive| archive.was_claimed |= Some(&archive.id) == id);
        Ok(index)
    }

    /// The library as it is written: without the source archives that have lost their functions, and without
    /// reflection data that describes a module which has been replaced.
    pub(crate) fn settled(&self) -> Cow<'_, Self> {
        let mut library = Cow::Borrowed(self);
        let ids: HashSet<_> =
            self.functions.iter().filter_map(|function| function.source_id.as_ref()).collect();
        let stays = |archive: &SourceArchive| !archive.was_claimed || ids.contains(&archive.id);
        if let Some(sources) = self.sources.as_ref().filter(|sources| !sources.archives.iter().all(stays)) {
            let archives: Vec<_> =
                sources.archives.iter().filter(|archive| stays(archive)).cloned().collect();
            library.to_mut().sources =
                (!archives.is_empty()).then(|| Sources { archives, ..sources.clone() });
        }
        for (index, function) in self.functions.iter().enumerate().filter(|(_, it)| it.has_stale_reflection())
        {
            let data = function.derive_reflection().and_then(|derived| derived.encode());
            library.to_mut().functions[index].reflection_data = data.ok().map(Into::into);
        }
        library
    }

    /// Copies in what `functions` need of `other`, and points them at the copies.
    fn adopt(&mut self, other: &Library, functions: &mut [Function]) {
        if functions.is_empty() {
            return;
        }
        let wanted: HashSet<_> =
            functions.iter().filter_map(|function| function.source_id.as_ref()).collect();
        let new_ids = match &other.sources {
            Some(sources) if !wanted.is_empty() => self.adopt_archives(sources, &wanted),
            _ => HashMap::new(),
        };
        for function in functions {
            function.source_id = function.source_id.as_ref().and_then(|id| new_ids.get(id)).cloned();
        }
        if let Some(theirs) =
            other.dynamic_header.as_ref().filter(|header| !header.linked_libraries.is_empty())
        {
            let ours = self.dynamic_header.get_or_insert_default();
            merge(&mut ours.linked_libraries, &theirs.linked_libraries, |name| name);
        }
        merge(&mut self.imports, &other.imports, |import| &import.name);
    }

    /// Copies in the archives with the `wanted` ids, unless they are here already. Returns the ids that they have here.
    fn adopt_archives(&mut self, from: &Sources, wanted: &HashSet<&String>) -> HashMap<String, String> {
        let has_directory = self.header.file_version >= crate::Header::FIRST_WITH_PLATFORM;
        let sources = self.sources.get_or_insert_with(|| Sources {
            link_options: from.link_options.clone(),
            working_directory: has_directory.then(|| from.working_directory.clone().unwrap_or_default()),
            archives: Vec::new(),
        });
        let present: HashMap<_, _> =
            sources.archives.iter().map(|archive| (&*archive.data, &archive.id)).collect();
        let mut taken: HashSet<_> = sources.archives.iter().map(|archive| archive.id.clone()).collect();
        let (mut new_ids, mut added, mut next) = (HashMap::new(), Vec::new(), 0);
        for archive in from.archives.iter().filter(|archive| wanted.contains(&archive.id)) {
            let id = present.get(&*archive.data).copied().cloned().unwrap_or_else(|| {
                let mut id = archive.id.clone();
                while !taken.insert(id.clone()) {
                    (id, next) = (format!("{next}"), next + 1);
                }
                added.push(SourceArchive { id: id.clone(), was_claimed: true, ..archive.clone() });
                id
            });
            new_ids.insert(archive.id.clone(), id);
        }
        sources.archives.extend(added);
        new_ids
    }
}

/// Appends those of `theirs` whose names are new.
fn merge<T: Clone>(ours: &mut Vec<T>, theirs: &[T], name: impl Fn(&T) -> &String) {
    let present: HashSet<_> = ours.iter().map(&name).collect();
    let new: Vec<_> = theirs.iter().filter(|item| !present.contains(name(item))).cloned().collect();
    ours.extend(new);
}

/// Fails if one of the `new` functions has the name of an `old` one, or of another new one.
pub(crate) fn check_names<'a>(old: impl Iterator<Item = &'a Function>, new: &'a [Function]) -> Result<()> {
    let mut names: HashSet<_> = old.map(|function| &function.name).collect();
    new.iter()
        .find(|function| !names.insert(&function.name))
        .map_or(Ok(()), |function| Err(taken(&function.name)))
}

fn taken(name: &str) -> Error {
    Error::invalid(format!("the library already has a function `{}`", name))
}
