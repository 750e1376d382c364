//! Files of arrays.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use wootz::io;

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::call;
use crate::device::On;
use crate::tree::Tree;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: load, load_all, load_into, save, save_all);
    Ok(())
}

#[pyfunction]
fn load(py: Python<'_>, path: PathBuf, name: Option<&str>, device: On) -> PyResult<PyArray> {
    array(py, || {
        name.map_or_else(|| io::load(&device.0, &path), |name| io::load_named(&device.0, &path, name))
    })
}

#[pyfunction]
fn load_all(py: Python<'_>, path: PathBuf, device: On) -> PyResult<BTreeMap<String, PyArray>> {
    let all = call(py, || io::load_all(&device.0, path))?;
    Ok(all.into_iter().map(|(name, array)| (name, PyArray(array))).collect())
}

#[pyfunction]
fn load_into(py: Python<'_>, path: PathBuf, tree: Tree, is_part: bool) -> PyResult<()> {
    call(py, || if is_part { io::load_part_into(path, &tree) } else { io::load_into(path, &tree) })
}

#[pyfunction]
fn save(py: Python<'_>, path: PathBuf, x: &PyArray, name: Option<&str>) -> PyResult<()> {
    call(py, || name.map_or_else(|| io::save(&path, &x.0), |name| io::save_named(&path, name, &x.0)))
}

#[pyfunction]
fn save_all(py: Python<'_>, path: PathBuf, tree: Tree) -> PyResult<()> {
    call(py, || io::save_from(path, &tree))
}
