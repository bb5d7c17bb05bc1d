//! Whatever step an install or a rollback stops at, and whatever was not yet synced is lost, the
//! store then holds the state before it or the one after, with each bundle whole.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use onset::student::TrunkShape;
use onset::{Bundle, Manifest, Precision, Release, Shape};
use onset_store::{Disk, Error, Folder, Keyring, Result, Role, SecretKey, State, Store};

const ACTIVE: Role = Role::Active { may_be_older: false };

fn small() -> Bundle {
    let trunk = TrunkShape { dilations: vec![1], ..Shape::sensor().sentinel };
    let shape =
        Shape { features: 5, classes: 3, body: trunk.clone(), sentinel: trunk, ..Shape::sensor() };
    Bundle::new(Manifest::for_shape(shape.clone(), Precision::F32), shape.random_weights(1))
        .unwrap()
}

fn releases(key: &SecretKey, count: u64) -> Vec<Bundle> {
    let bundle = small();
    (0..count)
        .map(|number| {
            key.sign(bundle.clone(), Release { name: "small".into(), number, boards: Vec::new() })
                .unwrap()
        })
        .collect()
}

/// A name that now stands for a file, or for none. Those in one list happen together or not at all.
type Naming = Vec<(String, Option<usize>)>;

#[derive(Clone, Default)]
struct Contents {
    /// Each file's bytes, and whether they are durable.
    files: Vec<(Vec<u8>, bool)>,
    durable: BTreeMap<String, usize>,
    unsynced: Vec<Naming>,
}

impl Contents {
    /// The names, if only those changes happened whose bit is set.
    fn names(&self, kept: usize) -> BTreeMap<String, usize> {
        let mut names = self.durable.clone();
        for (name, file) in self
            .unsynced
            .iter()
            .enumerate()
            .filter(|(at, _)| kept >> at & 1 == 1)
            .flat_map(|(_, naming)| naming)
        {
            match file {
                Some(file) => names.insert(name.clone(), *file),
                None => names.remove(name),
            };
        }
        names
    }

    /// Each way that the disk can be after a power cut. Changes of names may reach it in any order.
    fn after_power_cut(&self) -> impl Iterator<Item = Self> {
        (0..1 << self.unsynced.len()).map(|kept| {
            let cut = |(bytes, is_durable): &(Vec<u8>, bool)| {
                (bytes[..bytes.len() / if *is_durable { 1 } else { 2 }].into(), true)
            };
            Self {
                files: self.files.iter().map(cut).collect(),
                durable: self.names(kept),
                unsynced: Vec::new(),
            }
        })
    }
}

/// A disk on which the steps in `failing` fail.
struct Simulated {
    contents: RefCell<Contents>,
    steps: Cell<usize>,
    failing: std::ops::Range<usize>,
}

impl Simulated {
    fn store(contents: Contents, failing: std::ops::Range<usize>) -> Store<Self> {
        Store(Self { contents: contents.into(), steps: 0.into(), failing })
    }

    fn step(&self, act: impl FnOnce(&mut Contents)) -> io::Result<()> {
        let fails = self.failing.contains(&self.steps.replace(self.steps.get() + 1));
        (!fails).then(|| act(&mut self.contents.borrow_mut())).ok_or(ErrorKind::StorageFull.into())
    }

    fn file(&self, name: &str) -> io::Result<usize> {
        self.contents
            .borrow()
            .names(usize::MAX)
            .get(name)
            .copied()
            .ok_or(ErrorKind::NotFound.into())
    }
}

impl Disk for Simulated {
    type Lock = ();

    fn path(&self) -> &Path {
        Path::new("store")
    }

    fn lock(&self) -> io::Result<()> {
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.contents.borrow().names(usize::MAX).into_keys().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(self.contents.borrow().files[self.file(name)?].0.clone())
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.step(|disk| {
            disk.unsynced.push(vec![(name.into(), Some(disk.files.len()))]);
            disk.files.push((bytes[..bytes.len() / 3].into(), false));
        })?;
        self.step(|disk| disk.files.last_mut().unwrap().0 = bytes.into())
    }

    fn sync(&self, name: &str) -> io::Result<()> {
        let file = self.file(name)?;
        self.step(|disk| disk.files[file].1 = true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let file = self.file(from)?;
        self.step(|disk| disk.unsynced.push(vec![(from.into(), None), (to.into(), Some(file))]))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.step(|disk| disk.unsynced.push(vec![(name.into(), None)]))
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.step(|disk| (disk.durable, disk.unsynced) = (disk.names(usize::MAX), Vec::new()))
    }
}

type Change<'a> = &'a dyn Fn(&Store<Simulated>) -> Result<State>;

/// The state, once each bundle that it names has been read.
fn whole_state(store: &Store<impl Disk>) -> State {
    let state = store.state().unwrap();
    state.bundles().for_each(|bundle| drop(store.open(bundle).unwrap()));
    state
}

fn install(store: &Store<impl Disk>, bundle: &Bundle, role: Role) -> Result<State> {
    store.install(bundle, &bundle.to_bytes(), role)
}

#[test]
fn every_change_survives_a_stop_at_every_step() {
    let bundles = releases(&SecretKey::generate().unwrap(), 6);
    let pass_trial = |state: &mut State| {
        state.count_frames(&state.active.clone().unwrap(), [1, 0], 1);
        Ok(())
    };
    let changes: [Change; 8] = [
        &|store| install(store, &bundles[0], ACTIVE),
        &|store| install(store, &bundles[1], ACTIVE),
        &|store| store.change(pass_trial),
        &|store| install(store, &bundles[2], ACTIVE),
        &|store| install(store, &bundles[3], Role::Shadow),
        &|store| install(store, &bundles[3], ACTIVE),
        &|store| install(store, &bundles[3], ACTIVE),
        &|store| store.roll_back(),
    ];
    let (mut contents, mut outcomes) = (Contents::default(), 0);
    for change in changes {
        let unharmed = Simulated::store(contents.clone(), 0..0);
        let states = [whole_state(&unharmed), change(&unharmed).unwrap()];
        let steps = unharmed.0.steps.get();
        // A kill or a read-only disk fails every step from one on, and a full disk just one.
        for failing in (0..=steps).flat_map(|step| [step..usize::MAX, step..step + 1]) {
            let store = Simulated::store(contents.clone(), failing.clone());
            let allowed = &states[usize::from(change(&store).is_ok())..];
            assert!(allowed.contains(&whole_state(&store)), "{failing:?}");
            let left = store.0.contents.into_inner();
            for after in left.after_power_cut() {
                let store = Simulated::store(after, 0..0);
                assert!(allowed.contains(&whole_state(&store)), "{failing:?}");
                let next = install(&store, &bundles[5], ACTIVE).unwrap();
                assert!(
                    store.0.list().unwrap().iter().filter(|name| name.contains(".onset")).count()
                        == next.bundles().count()
                );
                outcomes += 1;
            }
            // The power may also go during the next install, with no reboot between.
            for stop in 0..4 {
                let store = Simulated::store(left.clone(), stop..usize::MAX);
                install(&store, &bundles[5], ACTIVE).unwrap_err();
                for after in store.0.contents.borrow().after_power_cut() {
                    assert!(
                        allowed.contains(&whole_state(&Simulated::store(after, 0..0))),
                        "{failing:?} {stop}"
                    );
                    outcomes += 1;
                }
            }
        }
        contents = unharmed.0.contents.into_inner();
    }
    println!("{outcomes} outcomes");
    assert!(outcomes > 1000);
}

#[test]
fn of_installs_at_once_the_newest_stays() {
    let (bundles, folder) =
        (releases(&SecretKey::generate().unwrap(), 8), tempfile::tempdir().unwrap());
    let store = Store(Folder(folder.path().join("new/store")));
    std::thread::scope(|scope| {
        for bundle in &bundles {
            scope.spawn(|| {
                assert!(matches!(install(&store, bundle, ACTIVE), Ok(_) | Err(Error::Older { .. })))
            });
        }
    });
    assert_eq!(whole_state(&store).active.unwrap().digest, bundles[7].digest());
}

#[test]
fn no_flipped_byte_or_truncation_is_accepted_with_other_content() {
    let (key, folder) = (SecretKey::generate().unwrap(), tempfile::tempdir().unwrap());
    let keyring = Keyring::new(folder.path());
    keyring.add(key.public()).unwrap();
    let release = Release { name: "small".into(), number: 1, boards: Vec::new() };
    let bundle = key.sign(small().with_file("car.dbc", b"BU_:".into()).unwrap(), release).unwrap();
    let content =
        |bundle: &Bundle| (bundle.digest(), bundle.weights().clone(), bundle.files().clone());
    let original = content(&bundle);
    let is_same_or_refused = |bytes: &[u8]| {
        Bundle::from_bytes(bytes)
            .ok()
            .is_none_or(|read| content(&read) == original || keyring.verify(&read).is_err())
    };
    let mut bytes = bundle.to_bytes();
    assert!(keyring.verify(&Bundle::from_bytes(&bytes).unwrap()).is_ok());
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        assert!(is_same_or_refused(&bytes), "flipped at {at}");
        bytes[at] ^= 1 << (at % 8);
        assert!(is_same_or_refused(&bytes[..at]), "cut at {at}");
    }
    // Whoever changes a bundle can put its hashes right, but not its signature.
    let (release, signature) = bundle.release().unwrap();
    let forged = bundle
        .clone()
        .signed(Release { number: 2, ..release.clone() }, |_| signature.into())
        .unwrap();
    assert!(matches!(keyring.verify(&forged), Err(Error::Altered(_))));
}
