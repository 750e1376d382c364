//! Choosing a device, and `wootz devices`.

use wootz::Device;

use crate::failure::{Result, Status};
use crate::print;

#[derive(clap::Args)]
#[group(skip)]
pub struct DeviceArg {
    /// cpu, cuda or wgpu, with :N for one of several [default: WOOTZ_DEVICE, else the best that accepts the work]
    #[arg(long)]
    device: Option<String>,
}

impl DeviceArg {
    /// The device that was named, or the best.
    pub fn open(&self) -> Result<Device> {
        self.first_accepting(|device| Ok(device.clone()))
    }

    /// Does `work` on the device that was named, or else on the best that does not decline it, and says which.
    pub fn first_accepting<T>(&self, mut work: impl FnMut(&Device) -> Result<T>) -> Result<T> {
        if let Some(name) = &self.device {
            return work(&wootz::device(name)?);
        }
        let mut device = wootz::default_device()?;
        let mut outcome = work(&device);
        if std::env::var_os("WOOTZ_DEVICE").is_none_or(|name| name.is_empty()) {
            // Lazily, since opening a back end takes a good part of a second.
            let best = device.clone();
            let mut others = (wootz::devices().filter(|found| !found.is_software))
                .filter_map(|found| found.device.ok())
                .filter(|other| *other != best);
            while let Err(failure) = &outcome
                && failure.status == Status::Declined
                && let Some(next) = others.next()
            {
                print::note(&failure.message);
                device = next;
                outcome = work(&device);
            }
        }
        outcome.inspect(|_| print::note(format_args!("using {device} ({})", device.name())))
    }
}

pub fn list() -> Result<()> {
    let default = wootz::default_device().inspect_err(|error| print::note(error)).ok();
    wootz::devices().try_for_each(|found| match found.device {
        Ok(device) => {
            let software = if found.is_software { ", in software" } else { "" };
            let mark = if default.as_ref() == Some(&device) { " (default)" } else { "" };
            print::line(format!("{device:8}{}{software}{mark}", device.name()))
        }
        Err(reason) => print::line(format!("{:8}{reason}", found.kind)),
    })
}
