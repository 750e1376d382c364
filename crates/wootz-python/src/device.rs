//! Devices, queues, events and recordings.

use std::cell::RefCell;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};
use wootz::{Device, Event, Queue, Recording};
use wootz_core::raw;

use crate::add_functions;
use crate::call::{call, callback};

thread_local! {
    /// The default queues that this thread's `with` blocks have displaced.
    static DISPLACED: RefCell<Vec<Queue>> = const { RefCell::new(Vec::new()) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDevice>()?;
    module.add_class::<PyQueue>()?;
    module.add_class::<PyEvent>()?;
    module.add_class::<PyRecording>()?;
    add_functions!(module: best_device, devices);
    Ok(())
}

#[pyfunction]
fn best_device(py: Python<'_>) -> PyResult<PyDevice> {
    call(py, wootz::default_device).map(PyDevice)
}

/// Every device that works here.
#[pyfunction]
fn devices(py: Python<'_>) -> Vec<PyDevice> {
    py.detach(|| wootz::devices().filter_map(|found| found.device.ok()).map(PyDevice).collect())
}

/// Something that holds arrays and runs work: `Device("cpu")`, `"cuda"` or `"wgpu"`, with `:N` for one of several.
#[pyclass(name = "Device", module = "wootz", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct PyDevice(pub Device);

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (name, /))]
    fn new(name: On) -> Self {
        Self(name.0)
    }

    /// `"cpu"`, `"cuda"` or `"wgpu"`.
    #[getter]
    fn kind(&self) -> String {
        self.0.kind().to_string()
    }

    /// What the hardware calls itself.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The queue that this thread's work on the device goes to.
    #[getter]
    fn queue(&self, py: Python<'_>) -> PyResult<PyQueue> {
        call(py, || self.0.default_queue()).map(PyQueue)
    }

    /// Waits for all work on it so far, by any thread, and raises the oldest failure that has not been raised.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.synchronize())
    }

    /// Gives the memory that is pooled for reuse back to the system, for other libraries.
    fn trim(&self, py: Python<'_>) {
        py.detach(|| self.0.trim());
    }

    /// Its `launches` and `commits` so far, and its `allocated_bytes`, of which `pooled_bytes` are free for reuse.
    fn counters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (counters, all) = (py.detach(|| self.0.counters()), PyDict::new(py));
        all.set_item("launches", counters.launches)?;
        all.set_item("commits", counters.commits)?;
        all.set_item("allocated_bytes", counters.allocated_bytes)?;
        all.set_item("pooled_bytes", counters.pooled_bytes)?;
        Ok(all)
    }

    /// Calls `work`, and gives a recording of what it did on this device, with its result.
    fn record(&self, py: Python<'_>, work: Py<PyAny>) -> PyResult<(PyRecording, Py<PyAny>)> {
        let (recording, result) = call(py, || self.0.record(|| callback(|py| work.call0(py))))?;
        Ok((PyRecording(recording), result))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<Self>(), (self.__str__(),))
    }
}

/// A device, or its name, as an argument.
pub struct On(pub Device);

impl FromPyObject<'_, '_> for On {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(device) = object.cast::<PyDevice>() {
            return Ok(Self(device.get().0.clone()));
        }
        let name: String = object.extract()?;
        call(object.py(), || wootz::device(&name)).map(Self)
    }
}

/// A sequence of work that runs on a device in order. In a `with` block it takes this thread's work on that device.
///
/// Queues never race: a launch waits, on the device, for other queues' work that conflicts with its arrays.
#[pyclass(name = "Queue", module = "wootz", frozen)]
struct PyQueue(Queue);

#[pymethods]
impl PyQueue {
    #[new]
    fn new(py: Python<'_>, device: On) -> PyResult<Self> {
        call(py, || Queue::new(&device.0)).map(Self)
    }

    /// The device that it runs on.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device().clone())
    }

    /// Starts the work that has gathered, without waiting for it.
    fn flush(&self, py: Python<'_>) {
        py.detach(|| self.0.flush());
    }

    /// Waits for its work so far, and raises its oldest failure that has not been raised.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.synchronize())
    }

    /// An event for the end of its work so far.
    fn record_event(&self, py: Python<'_>) -> PyResult<PyEvent> {
        call(py, || Ok(PyEvent(self.0.record_event())))
    }

    /// Makes its later work wait for `event`.
    fn run_after(&self, py: Python<'_>, event: &PyEvent) -> PyResult<()> {
        call(py, || self.0.run_after(&event.0))
    }

    fn __enter__<'py>(this: Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let queue = &this.get().0;
        let displaced = call(this.py(), || raw::swap_default_queue(queue))?;
        DISPLACED.with_borrow_mut(|all| all.push(displaced));
        Ok(this)
    }

    #[pyo3(signature = (*_details))]
    fn __exit__(&self, py: Python<'_>, _details: &Bound<'_, PyTuple>) -> PyResult<()> {
        let displaced = DISPLACED.with_borrow_mut(Vec::pop);
        let displaced =
            displaced.ok_or_else(|| PyRuntimeError::new_err("this thread has entered no queue"))?;
        call(py, || raw::swap_default_queue(&displaced).map(|left| left.flush()))
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A point on a queue, from `Queue.record_event`.
#[pyclass(name = "Event", module = "wootz", frozen)]
struct PyEvent(Event);

#[pymethods]
impl PyEvent {
    /// Whether the work before it has ended, well or not.
    fn is_done(&self) -> bool {
        self.0.is_done()
    }

    /// Waits for the work before it, and raises the oldest failure there that has not been raised.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.wait())
    }

    /// Waits for both events, and gives the device's time from `earlier` to this one, in seconds.
    fn elapsed_since(&self, py: Python<'_>, earlier: &Self) -> PyResult<f64> {
        call(py, || self.0.elapsed_since(&earlier.0)).map(|time| time.as_secs_f64())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// A run of operations, from `Device.record`, that can be launched again for the price of one.
#[pyclass(name = "Recording", module = "wootz", frozen)]
struct PyRecording(Recording);

#[pymethods]
impl PyRecording {
    /// Queues the run again, on the present contents of the same arrays.
    fn replay(&self, py: Python<'_>) -> PyResult<()> {
        call(py, || self.0.replay())
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
