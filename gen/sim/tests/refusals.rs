//! Programs that hardware would get wrong, each one change away from one that is right. Intel's `iga64` assembles them.

use std::process::Command;

use cruller_gen_sim::{HardwareContext, PinnedObject, Refusal, SimOptions};

/// Doubles 8 floats at address 0x14000, and adds the local ids to them.
const PROGRAM: &str = "
    (W) or (1) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x4c0:uw
    mul (8) r4.0<1>:d r1.0<8;8,1>:uw 4:uw
    add (8) r6.0<2>:ud r4.0<8;8,1>:ud 0x14000:ud {@1}
    mov (8) r6.1<2>:ud 0:ud
    send.dc1 (8) r8 r6 null 0x0 0x04146eff {@1,$0}
    mov (8) r9.0<1>:f r1.0<8;8,1>:uw
    add (8) r8.0<1>:f r8.0<8;8,1>:f r8.0<8;8,1>:f {$0.dst}
    add (8) r8.0<1>:f r8.0<8;8,1>:f r9.0<8;8,1>:f {@1}
    send.dc1 (8) null r6 r8 0x40 0x04066eff {@1,$1}
    nop
    (W) mov (8) r127.0<1>:ud r0.0<8;8,1>:ud
    (W) send.ts (8) null r127 null 0x0 0x02000010 {EOT,@1}
";

fn assemble(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let [source, code] = ["source", "code"].map(|name| folder.path().join(name));
    std::fs::write(&source, text).unwrap();
    let output =
        Command::new("iga64").args(["-a", "-p=12p1"]).arg(source).arg("-o").arg(&code).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(code).unwrap()
}

/// One group of one SIMD8 thread. The heaps are the pages from 0x11000 on.
fn batch() -> Vec<Vec<u32>> {
    let mut bases = vec![0x6101_0014, 1, 0, 0, 1, 0, 0x11001, 0, 0x12001, 0, 0x13001];
    bases.resize(22, 0);
    vec![
        vec![0x6904_1312],
        bases,
        vec![0x7000_0007, 0, 0, 0x2ff_0100, 0, 0, 0, 0, 0],
        vec![0x7002_0002, 0, 32, 0],
        vec![0x7105_000d, 0, 32, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0xff, u32::MAX],
        vec![0x0500_0000],
    ]
}

fn run(code: &[u8], batch: &[Vec<u32>], options: SimOptions) -> Result<Vec<f32>, Refusal> {
    let mut memory = vec![0u8; 0x4020];
    let mut put = |at: usize, bytes: &[u8]| memory[at..][..bytes.len()].copy_from_slice(bytes);
    put(0, bytemuck::cast_slice(&batch.concat()));
    put(0x1000, bytemuck::cast_slice(&[0u32, 0, 0, 0, 0, 1 << 16, 1, 0]));
    put(0x2000, bytemuck::cast_slice(&[0u16, 1, 2, 3, 4, 5, 6, 7]));
    put(0x3000, code);
    put(0x4000, bytemuck::cast_slice(&[10f32; 8]));
    let mapping = PinnedObject { address: 0x10000, size: memory.len() as u64, host: memory.as_mut_ptr() };
    // SAFETY: the one mapping is a vector that outlives the call.
    unsafe { HardwareContext::new(options).execute(&[mapping], 0x10000) }?;
    Ok(memory[0x4000..].chunks(4).map(bytemuck::pod_read_unaligned).collect())
}

fn run_changed(old: &str, new: &str, options: SimOptions) -> Result<Vec<f32>, Refusal> {
    assert!(PROGRAM.contains(old), "{old}");
    run(&assemble(&PROGRAM.replacen(old, new, 1)), &batch(), options)
}

#[test]
fn the_unchanged_program_runs() {
    assert_eq!(
        run(&assemble(PROGRAM), &batch(), SimOptions::default()).unwrap(),
        [20., 21., 22., 23., 24., 25., 26., 27.]
    );
}

#[test]
fn wrong_programs_are_refused_with_their_reason() {
    for (old, new, reason) in [
        ("0x14000:ud {@1}", "0x14000:ud", "r4 is read while its writer is in the pipeline"),
        ("{@1,$0}", "{@2,$0}", "r6 is read while its writer is in the pipeline"),
        ("{$0.dst}", "", "r8 may still be written"),
        ("{$0.dst}", "{$0.src}", "r8 may still be written"),
        ("nop", "mov (8) r6.0<1>:ud 0:ud", "r6 may still be read"),
        (
            "nop",
            "mov (8) r20.0<1>:f r21.0<8;8,1>:f\n math.inv (8) r21.0<1>:f r22.0<8;8,1>:f {$2}",
            "r21 is written while",
        ),
        (
            "nop",
            "(W) mov (1) r20.7<1>:ud 0:ud\n (W) add (1) r21.0<1>:ud r20.0<0;1,0>:ud r20.1<0;1,0>:ud",
            "r20 is read while its writer is in the pipeline",
        ),
        ("{@1,$1}", "{@1}", "no token"),
        ("nop", "mul (8) r20.0<1>:d r21.0<8;8,1>:d r22.0<8;8,1>:d", "32 bits by 16"),
        ("nop", "mov (8) r20.0<1>:ub r21.0<8;8,1>:ud", "packed byte destination"),
        ("nop", "mov (4) r20.0<1>:uq r21.0<4;4,1>:uq", "no 64-bit types"),
        ("nop", "add (8) r20.0<1>:f r21.0<8;8,1>:f r22.0<8;8,1>:d", "float and integer"),
        ("nop", "mov (8) r20.0<1>:ud r21.4<8;8,1>:ud", "crosses from one register"),
        ("nop", "mov (16) r20.0<2>:ud r30.0<8;8,1>:ud", "more than two registers"),
        ("nop", "mov (4) r20.0<1>:ud r21.0<8;8,1>:ud", "region <8;8,1> on 4 channels"),
        ("nop", "mov (16) r21.0<1>:ud r20.0<8;8,1>:ud", "first half overwrites"),
        ("nop", "illegal", "unknown opcode"),
        ("0x4c0:uw", "0:uw", "flushes denormals"),
        ("0x14000:ud", "0x14004:ud", "0x14020 is outside"),
        ("0x14000:ud", "0x13f02:ud", "misaligned"),
        ("0x04146eff", "0x04246eff", "but states"),
        ("send.dc1 (8) r8 r6 null 0x0 0x04146eff", "send.dc1 (8) r8 r4 null 0x0 0x02106efe", "local address"),
        ("nop", "(W) send.dc0 (8) r20 r0 null 0x0 0x021c0000 {$2}", "outside the thread's scratch"),
        ("nop", "(W) send.gtwy (1) null r0 null 0x0 0x02000004 {$2}", "not its group's to signal"),
        ("nop", "(W) sync.bar null", "did not signal"),
        ("null r127", "null r111", "below r112"),
        ("nop", "goto (8) L1 L1\n L1:\n nop", "out of place"),
        (
            "nop",
            "goto (8) L1 L1\n L1:\n join (8) L2\n L2:\n goto (8) L3 L3\n (W) send.ts (8) null r127 null 0x0 0x02000010 {EOT}\n L3:\n join (4) L4\n L4:\n nop",
            "cover all",
        ),
    ] {
        let fault = run_changed(old, new, SimOptions { checks_shared_reads: true, ..SimOptions::default() })
            .expect_err(new)
            .to_string();
        assert!(fault.contains(reason), "{new}: {fault}");
    }
}

#[test]
fn a_contrary_partner_shows_an_unguarded_scalar_write() {
    let skipped = "goto (8) L1 L1\n (W) mov (1) r8.0<1>:f 0.0:f {$0.dst}\n (W) sync.nop null {@1}\n L1:\n join (8) L2\n L2:\n mov (8) r9.0<1>:f r1.0";
    let first = |contrary_partner| {
        run_changed(
            "mov (8) r9.0<1>:f r1.0",
            skipped,
            SimOptions { contrary_partner, ..SimOptions::default() },
        )
        .unwrap()[0]
    };
    assert_eq!([first(false), first(true)], [20.0, 0.0]);
}

#[test]
fn a_contrary_partner_shows_a_wait_that_only_a_masked_instruction_makes() {
    let outcome = |wait: &str| {
        let skipped = format!(
            "goto (8) L1 L1\n (W) mov (1) r20.0<1>:ud 0:ud\n {wait}\n (W) mov (1) r21.0<1>:ud r20.0<0;1,0>:ud
             L1:\n join (8) L2\n L2:\n nop"
        );
        run_changed("nop", &skipped, SimOptions { contrary_partner: true, ..SimOptions::default() })
            .map_err(|fault| fault.to_string())
    };
    assert!(outcome("(W) sync.nop null {@1}").is_ok());
    for masked in ["sync.nop null {@1}", "mov (8) r22.0<1>:ud r20.0<0;1,0>:ud {@1}"] {
        assert!(outcome(masked).unwrap_err().contains("r20 is read while its writer is in the pipeline"));
    }
}

#[test]
fn wrong_batches_are_refused_with_their_reason() {
    let code = assemble(PROGRAM);
    let refusal = |change: fn(&mut Vec<Vec<u32>>)| {
        let mut batch = batch();
        change(&mut batch);
        run(&code, &batch, SimOptions::default()).unwrap_err().to_string()
    };
    assert!(refusal(|batch| batch[0][0] = 0x6904_1310).contains("outside the GPGPU pipeline"));
    assert!(refusal(|batch| batch[3][0] = 0x7003_0002).contains("unknown command"));
    assert!(refusal(|batch| batch[2].clear()).contains("needs base addresses, VFE state"));
    assert!(refusal(|batch| batch[4][4] = 1).contains("count threads differently"));
    assert!(refusal(|batch| batch[4][2] = 0).contains("shorter than the payload"));
    assert!(refusal(|batch| batch.insert(5, batch[2].clone())).contains("no stall"));
    assert!(refusal(|batch| batch[1][10] = 0x20001).contains("unmapped"));
}
