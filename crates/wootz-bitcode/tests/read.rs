//! Reads modules assembled from the LLVM IR beside them. To rebuild one: `llvm-as-14 < NAME.ll > NAME.bc`.

use wootz_bitcode::*;

const INSTRUCTIONS: &[u8] = include_bytes!("modules/instructions.bc");

fn global<'m>(module: &'m Module, name: &str) -> &'m Global {
    module.globals.iter().find(|global| global.name == name).unwrap()
}

fn initializer<'m>(module: &'m Module, name: &str) -> &'m Constant {
    match &module.value(global(module, name).initializer.unwrap(), None).kind {
        ValueKind::Constant(constant) => constant,
        other => panic!("{name} starts as {other:?}"),
    }
}

#[test]
fn globals_have_their_layouts_and_values() {
    let module = Module::parse(INSTRUCTIONS).unwrap();
    assert_eq!(module.triple, "air64-apple-macosx14.0.0");
    let layout = |name| module.types.layout(global(&module, name).ty).cloned();
    assert_eq!(layout("link"), Some(Layout { size: 48, align: 16, offsets: vec![0, 16, 32, 40] }));
    assert_eq!(layout("tight"), Some(Layout { size: 5, align: 1, offsets: vec![0, 1] }));
    assert_eq!(layout("texture"), None);

    let (link, tight) = (global(&module, "link"), global(&module, "tight"));
    assert_eq!((link.address_space, link.align, link.section.as_str()), (3, Some(16), ""));
    assert_eq!((tight.address_space, tight.align, tight.section.as_str()), (2, None, "tables"));

    assert_eq!(initializer(&module, "link"), &Constant::Undefined);
    assert_eq!(initializer(&module, "halves"), &Constant::Elements(vec![0x3C00, 0xC000]));
    assert_eq!(initializer(&module, "text"), &Constant::Elements(vec![97, 98, 0]));
    let Constant::Aggregate(fields) = initializer(&module, "tight") else { panic!() };
    assert_eq!(fields.iter().map(|&id| module.number(id, None)).collect::<Vec<_>>(), [Some(255), Some(7)]);
    let Constant::Expression(op) = initializer(&module, "field") else { panic!() };
    assert!(
        matches!(**op, Op::GetElementPtr { source, ref indices, .. } if source == tight.ty && indices.len() == 2)
    );
}

#[test]
fn a_body_has_its_instructions_operands_and_types() {
    let module = Module::parse(INSTRUCTIONS).unwrap();
    assert!(module.function("air.fma.f32").unwrap().body.is_none());
    let body = module.function("everything").unwrap().body.as_ref().unwrap();
    assert_eq!(body.blocks.iter().map(Vec::len).collect::<Vec<_>>(), [3, 2, 8, 10, 1]);
    let [entry, exit, head, choose, never] = &body.blocks[..] else { panic!() };
    let result = |instruction: &Instruction| instruction.result.unwrap();
    let type_of = |instruction| &module.types[module.value(result(instruction), Some(body)).ty];
    let number = |id| module.number(id, Some(body));

    assert!(matches!(entry[0].op, Op::Alloca { align: Some(8), count, .. } if number(count) == Some(1)));
    assert_eq!(exit[0].op, Op::FNeg(result(&head[5])), "a forward reference");
    let Op::Phi(incoming) = &head[0].op else { panic!() };
    assert_eq!((number(incoming[0].0), incoming[0].1), (Some(0xFFFF_FFFF), 0));
    assert_eq!(incoming[1..], [(result(&head[1]), 2), (result(&head[1]), 3)]);
    assert_eq!(head[2].op, Op::Cast { op: CastOp::ZExt, value: result(&head[1]) });
    assert!(matches!(type_of(&head[3]), Type::Pointer { address_space: 1, .. }));
    assert_eq!(head[4].op, Op::Load { pointer: result(&head[3]), align: Some(4), volatile: true });
    let Op::Call { arguments, .. } = &head[5].op else { panic!() };
    assert_eq!(number(arguments[1]), Some(2f32.to_bits().into()));

    let less = Predicate { less: true, equal: false, greater: false, unordered: false, signed: true };
    let at_most = Predicate { equal: true, unordered: true, signed: false, ..less };
    assert!(matches!(head[6].op, Op::Compare { predicate, .. } if predicate == less));
    assert!(matches!(choose[2].op, Op::Compare { predicate, .. } if predicate == at_most));
    assert_eq!(head[7].op, Op::Branch { condition: result(&head[6]), then: 2, otherwise: 3 });
    assert!(matches!(type_of(&choose[0]), Type::Vector { len: 4, .. }));
    assert_eq!((type_of(&choose[3]), type_of(&choose[6])), (&Type::Int(1), &Type::Int(32)));
    let Op::Switch { default: 4, cases, .. } = &choose[9].op else { panic!() };
    assert_eq!(
        cases.iter().map(|&(id, to)| (number(id), to)).collect::<Vec<_>>(),
        [(Some(3), 1), (Some(9), 2)]
    );
    assert_eq!(never[0].op, Op::Unreachable);

    assert_eq!(body.used_parameters(), [true, true, false, true], "debug information is no use");
}

#[test]
fn metadata_keeps_nulls_and_cycles() {
    let module = Module::parse(INSTRUCTIONS).unwrap();
    assert_eq!(module.named_metadata("absent"), []);
    let Metadata::Tuple(notes) = module.metadata(module.named_metadata("notes")[0]) else { panic!() };
    let [Some(words), Some(number), None, Some(cycle), Some(_)] = notes[..] else { panic!() };
    assert_eq!(module.metadata(words), &Metadata::String("words".into()));
    assert!(matches!(*module.metadata(number), Metadata::Value(id) if module.number(id, None) == Some(42)));
    assert_eq!(module.metadata(cycle), &Metadata::Tuple(vec![Some(cycle)]));
}

#[test]
fn errors_say_what_and_where() {
    let error = Module::parse(b"MTLB....").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotBitcode);
    assert_eq!(error.to_string(), "no LLVM bitcode magic at offset 0 of the bitcode module");
    let error = Module::parse(include_bytes!("modules/atomic.bc")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.message().starts_with("unsupported instruction") && error.offset() > 0);
}

/// The bitcode inside the wrapper.
fn bare() -> &'static [u8] {
    let word = |at: usize| u32::from_le_bytes(INSTRUCTIONS[at..at + 4].try_into().unwrap()) as usize;
    &INSTRUCTIONS[word(8)..][..word(12)]
}

#[test]
fn every_truncation_is_an_error() {
    assert!(Module::parse(bare()).is_ok());
    for input in [bare(), &INSTRUCTIONS[..20 + bare().len()]] {
        for len in 0..input.len() {
            let error = Module::parse(&input[..len]).expect_err("a truncated module was read");
            assert!(error.offset() <= len, "{error}, of {len} bytes");
        }
    }
}

#[test]
fn any_flipped_bit_gives_an_error_or_a_module_whose_ids_are_in_range() {
    let mut bytes = bare().to_vec();
    let mut refused = 0;
    for at in 0..bytes.len() {
        bytes[at] ^= 1 << (at % 8);
        match Module::parse(&bytes) {
            Ok(module) => {
                for body in module.functions.iter().filter_map(|function| function.body.as_ref()) {
                    for instruction in body.blocks.iter().flatten() {
                        instruction
                            .op
                            .for_each_operand(|id| _ = module.types.layout(module.value(id, Some(body)).ty));
                    }
                }
            }
            Err(error) => {
                assert!(error.offset() <= bytes.len());
                refused += 1;
            }
        }
        bytes[at] ^= 1 << (at % 8);
    }
    assert!(refused > 100);
}

#[test]
fn air_metadata_describes_the_kernel() {
    let module = Module::parse(include_bytes!("modules/scale.bc")).unwrap();
    assert!(air::entry_point(&module, "init").unwrap().is_none());
    let kernel = air::entry_point(&module, "scale").unwrap().unwrap();
    assert_eq!((kernel.stage, kernel.results.remaining(), kernel.attributes.remaining()), ("kernel", 0, 1));
    let read = |tuple: Result<_, _>| air::Argument::read(tuple.unwrap(), kernel.body).unwrap();
    let arguments: Vec<_> = kernel.arguments.tuples("an argument").map(read).collect();
    let summary: Vec<_> = arguments
        .iter()
        .map(|a| (a.name.unwrap(), a.location, a.address_space, a.predicate.is_some()))
        .collect();
    let expected = [
        ("data", Some((0, 1)), Some(1), false),
        ("options", Some((1, 1)), Some(2), false),
        ("bias", Some((2, 1)), Some(1), true),
        ("spare", Some((0, 1)), Some(3), false),
        ("i", None, None, false),
    ];
    assert_eq!(summary, expected);
    let [constant] = air::function_constants(&module).unwrap()[..] else { panic!() };
    assert_eq!(
        (constant.name, constant.type_name, constant.index, constant.required),
        ("has_bias", "bool", 3, true)
    );
}
