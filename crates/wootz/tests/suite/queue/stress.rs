//! Random launches, copies, drops and events on 8 threads and 4 queues, against a sequential model.
//!
//! Each array has its model behind a lock, which a thread holds only while it issues a call. That fixes the order
//! of the calls on an array and nothing more: keeping the work in that order is left to the queues. One more array
//! has no lock at all, and only ever has 1 added to each element, so any read of it must be uniform.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use wootz::{Array, Combine, Device, DeviceKind, Event, Queue, Result, op};

use crate::harness::devices::on_each;
use crate::harness::random::Random;

const LEN: usize = 6000;

struct Modelled {
    array: Array,
    model: Vec<u32>,
}

impl Modelled {
    fn new(device: &Device, random: &mut Random) -> Result<Self> {
        let model: Vec<u32> = (0..LEN).map(|_| random.bits() as u32).collect();
        Ok(Self { array: Array::from_slice(device, &[LEN], &model)?, model })
    }
}

struct World {
    device: Device,
    queues: Vec<Mutex<Queue>>,
    arrays: Vec<Mutex<Modelled>>,
    counter: Array,
    counted: AtomicU32,
    event: Mutex<Event>,
}

impl World {
    fn step(&self, random: &mut Random) -> Result<()> {
        let slot = &self.queues[random.below(self.queues.len())];
        let queue = slot.lock().unwrap().clone();
        match random.below(16) {
            0 => *self.event.lock().unwrap() = queue.record_event(),
            1 => queue.run_after(&self.event.lock().unwrap().clone())?,
            2 if random.one_in(2) => self.event.lock().unwrap().clone().wait()?,
            2 if random.one_in(2) => queue.synchronize()?,
            2 => *slot.lock().unwrap() = Queue::new(&self.device)?,
            3 | 4 => {
                queue.assign(&self.counter, &self.counter + 1)?;
                self.counted.fetch_add(1, Ordering::SeqCst);
            }
            5 => {
                let at_least = self.counted.load(Ordering::SeqCst);
                let seen = self.counter.to_vec::<u32>()?;
                assert!(
                    seen[0] >= at_least && seen.iter().all(|&count| count == seen[0]),
                    "a torn or early read"
                );
            }
            _ => self.step_on_a_pair(&queue, random)?,
        }
        Ok(())
    }

    fn step_on_a_pair(&self, queue: &Queue, random: &mut Random) -> Result<()> {
        let high = 1 + random.below(self.arrays.len() - 1);
        let mut pair = [random.below(high), high].map(|index| self.arrays[index].lock().unwrap());
        pair.rotate_left(random.below(2));
        let [dst, src] = &mut pair;
        let start = 1500 * random.below(3);
        let range = start..start + 3000;
        match random.below(10) {
            0..3 => {
                queue.assign(&dst.array, &dst.array * 3 + &src.array)?;
                dst.model
                    .iter_mut()
                    .zip(&src.model)
                    .for_each(|(d, s)| *d = d.wrapping_mul(3).wrapping_add(*s));
            }
            3 => {
                queue.assign(&dst.array, op::accumulate(Combine::Sum, &dst.array))?;
                (1..LEN).for_each(|i| dst.model[i] = dst.model[i].wrapping_add(dst.model[i - 1]));
            }
            4 => {
                queue.assign(&dst.array.slice(0, range.clone())?, src.array.slice(0, ..3000)?)?;
                dst.model[range].copy_from_slice(&src.model[..3000]);
            }
            // Both of these drop an array that pending work may still use.
            5 => {
                **dst = Modelled { array: queue.run(op::sort(&src.array))?, model: src.model.clone() };
                dst.model.sort_unstable();
            }
            6 => **dst = Modelled::new(&self.device, random)?,
            7 => {
                dst.model[range.clone()].fill(random.bits() as u32);
                dst.array.slice(0, range.clone())?.write(&dst.model[range])?;
            }
            8 => assert!(
                src.array.slice(0, range.clone())?.to_vec::<u32>()? == src.model[range],
                "a wrong range"
            ),
            _ => assert!(src.array.to_vec::<u32>()? == src.model, "an array differs from its model"),
        }
        Ok(())
    }
}

#[test]
fn random_work_on_many_threads_equals_a_sequential_model() {
    on_each(|device| {
        let random = &mut Random::new(17);
        let world = World {
            device: device.clone(),
            queues: (0..4).map(|_| Queue::new(device).map(Mutex::new)).collect::<Result<_>>()?,
            arrays: (0..24).map(|_| Modelled::new(device, random).map(Mutex::new)).collect::<Result<_>>()?,
            counter: Array::from_slice(device, &[LEN], &[0u32; LEN])?,
            counted: AtomicU32::new(0),
            event: Mutex::new(device.default_queue()?.record_event()),
        };
        let steps = if device.kind() == DeviceKind::Cuda { 3000 } else { 400 };
        let work = |seed| {
            let random = &mut Random::new(seed);
            (0..steps).try_for_each(|_| world.step(random))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|seed| scope.spawn(move || work(seed))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
        for modelled in world.arrays {
            let Modelled { array, model } = modelled.into_inner().unwrap();
            assert!(array.to_vec::<u32>()? == model, "an array ends up different from its model");
        }
        assert_eq!(world.counter.to_vec::<u32>()?, [world.counted.into_inner(); LEN]);
        Ok(())
    });
}
