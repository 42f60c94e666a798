//! Whatever becomes of the compiler's process, the host lives and gets right results.

use std::io::{BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::Duration;

use cruller_core::settings::{ByteSize, DeviceChoice};
use cruller_core::{Context, Settings, Source};
use cruller_host::helper;
use cruller_wire::{HOST_VARIABLE, LABEL_SECTION};
use parking_lot::Mutex;

/// All the contexts of a process share its one compiler, which these tests kill.
static TURN: Mutex<()> = Mutex::new(());

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.compiler = Some(env!("CARGO_BIN_EXE_cruller-compiler").into());
    settings.devices = vec![DeviceChoice::Cpu];
    settings.cache_size = ByteSize(0);
    settings.hot_threshold = Duration::ZERO;
    settings
}

fn source(version: u32) -> String {
    format!("kernel void ramp(global uint *out) {{ out[get_global_id(0)] = get_global_id(0) * {version}u; }}")
}

/// Builds a new version of a kernel, and checks a few frames of it while it is promoted.
fn reload_and_draw(context: &Context, version: u32) {
    let kernel = context.build(source(version)).unwrap().kernel("ramp").unwrap();
    let queue = context.queue();
    for _ in 0..4 {
        let out = context.buffer::<u32>(256).unwrap();
        // SAFETY: each work-item writes its own element.
        unsafe { queue.launch(&kernel, 256, &[&out]) }.unwrap();
        assert_eq!(queue.read(&out).unwrap(), Vec::from_iter((0..256).map(|id| id * version)));
        sleep(Duration::from_millis(2));
    }
}

fn compilers_of(host: u32) -> Vec<u32> {
    let wanted = format!("{HOST_VARIABLE}={host}");
    let ids = std::fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let serves = |id: &u32| {
        let variables = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        variables.split(|&byte| byte == 0).any(|variable| variable == wanted.as_bytes())
    };
    ids.filter(serves).collect()
}

#[test]
fn hot_reloads_stay_right_while_the_compiler_is_killed_200_times() {
    let _turn = TURN.lock();
    let context = Context::open(settings()).unwrap();
    let kills = AtomicU32::new(0);
    std::thread::scope(|scope| {
        let frames = scope.spawn(|| {
            let versions = (1..).take_while(|_| kills.load(Ordering::Relaxed) < 200);
            versions.map(|version| reload_and_draw(&context, version)).count()
        });
        let mut random = fastrand::Rng::with_seed(1);
        while !frames.is_finished() {
            sleep(Duration::from_millis(random.u64(0..150)));
            for compiler in compilers_of(std::process::id()) {
                helper::kill(compiler);
                kills.fetch_add(1, Ordering::Relaxed);
            }
        }
        assert!(frames.join().unwrap() > 1);
    });
}

#[test]
#[ignore = "it is the host of `assert_compiler_ends_with_its_host`"]
fn host() {
    reload_and_draw(&Context::open(settings()).unwrap(), 1);
    println!("\nready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

fn stop(process: u32) {
    assert!(Command::new("sh").args(["-c", &format!("kill -STOP {process}")]).status().unwrap().success());
    // Its threads go on until one of them has taken the signal.
    while !std::fs::read_to_string(format!("/proc/{process}/status")).unwrap().contains("(stopped)") {
        sleep(Duration::from_millis(1));
    }
}

#[test]
fn the_compiler_ends_with_a_host_that_is_killed() {
    assert_compiler_ends_with_its_host(|_| {});
}

#[test]
fn a_compiler_that_has_been_stopped_ends_too() {
    assert_compiler_ends_with_its_host(stop);
}

fn assert_compiler_ends_with_its_host(before_the_kill: fn(u32)) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--ignored", "--exact", "--nocapture", "host"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut host = command.spawn().unwrap();
    assert!(BufReader::new(host.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready"));
    let [compiler] = compilers_of(host.id())[..] else { panic!("the host should have exactly one compiler") };
    before_the_kill(compiler);
    let compiler = helper::WatchedProcess::new(compiler);
    host.kill().unwrap();
    host.wait().unwrap();
    // An idle compiler would stay for twice as long.
    assert!(compiler.ends_within(Duration::from_secs(5)));
}

#[test]
fn a_build_that_passes_its_deadline_fails_and_the_next_works() {
    let _turn = TURN.lock();
    let mut hasty = settings();
    hasty.compile_deadline = Duration::from_millis(1);
    let doubling = (0..18).map(|level| format!("#define M{} M{level} M{level}\n", level + 1));
    let long =
        format!("#define M0 *x += 1;\n{}kernel void k(global int *x) {{ M18 }}", String::from_iter(doubling));
    let error = Context::open(hasty).unwrap().build(long).err().unwrap().to_string();
    assert!(error.contains("OCL_COMPILE_DEADLINE"), "{error}");
    reload_and_draw(&Context::open(settings()).unwrap(), 3);
}

#[test]
fn a_compiler_that_is_missing_damaged_or_of_another_release_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let label = folder.path().join("label");
    let other = folder.path().join("other");
    let error = || {
        let mut settings = settings();
        settings.compiler = Some(other.clone());
        Context::open(settings).unwrap().build(source(1)).err().unwrap().to_string()
    };
    assert!(error().contains(&format!("no compiler at {}", other.display())), "{}", error());

    std::fs::write(&other, "half a download").unwrap();
    assert!(error().contains("is damaged"), "{}", error());

    std::fs::write(&label, "0.0.1+0 0").unwrap();
    let section = format!("--add-section={LABEL_SECTION}={}", label.display());
    assert!(Command::new("objcopy").args([&section, "/bin/true"]).arg(&other).status().unwrap().success());
    assert!(error().contains("another release: it is 0.0.1+0"), "{}", error());
}

#[test]
fn a_compiler_that_has_been_stopped_is_replaced() {
    let _turn = TURN.lock();
    let patient = Context::open(settings()).unwrap();
    patient.build(source(4)).unwrap();
    let [compiler] = compilers_of(std::process::id())[..] else {
        panic!("the host should have exactly one compiler")
    };
    stop(compiler);
    let mut hasty = settings();
    hasty.compile_deadline = Duration::from_millis(1);
    assert!(Context::open(hasty).unwrap().build(source(5)).is_err());
    reload_and_draw(&patient, 6);
    assert!(!compilers_of(std::process::id()).contains(&compiler));
}

#[test]
fn headers_come_from_the_folder_in_which_a_background_build_was_asked_for() {
    let _turn = TURN.lock();
    let context = Context::open(settings()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("ramp.h"), source(7)).unwrap();
    std::env::set_current_dir(&folder).unwrap();
    let pending = context.build_in_background(Source::new("#include \"ramp.h\"").options("-I."));
    std::env::set_current_dir("/").unwrap();
    pending.wait().unwrap().kernel("ramp").unwrap();
}

#[test]
fn paths_through_the_host_s_own_descriptors_name_its_files() {
    let _turn = TURN.lock();
    let context = Context::open(settings()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let header = folder.path().join("ramp.h");
    std::fs::write(&header, source(8)).unwrap();
    let opened = [folder.path(), &header].map(|path| std::fs::File::open(path).unwrap());
    let [folder, header] = opened.each_ref().map(AsRawFd::as_raw_fd);
    for descriptors in ["/proc/self/fd", "/dev/fd"] {
        for source in [
            Source::new("#include <ramp.h>").options(format!("-I{descriptors}/{folder}")),
            Source::new(format!("#include \"{descriptors}/{header}\"")),
        ] {
            assert_eq!(context.build(source).unwrap().kernels()[0].name, "ramp");
        }
    }
}
