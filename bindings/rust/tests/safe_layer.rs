use fuseprim::{DataType::F32, *};

fn vector(length: i64) -> MemoryDesc {
    MemoryDesc::new(&[length], F32).unwrap()
}

#[test]
fn a_convolution_takes_params_and_packed_weights() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let (long, short) = (MemoryDesc::new(&[1, 1, 4], F32)?, MemoryDesc::new(&[1, 1, 2], F32)?);
    let params = ConvolutionParams::default().strides(&[2])?;
    let any = MemoryDesc::any(&[1, 1, 2], F32)?;
    let desc = PrimitiveDesc::convolution(&engine, &params, &long, &any, None, &short, None)?;

    let layout = desc.desc_of(arg::WEIGHTS)?;
    let plain = Memory::from_slice(&engine, &stream, &short, &[10f32, 1.0])?;
    let packed = Memory::zeros(&engine, &stream, &layout)?;
    Primitive::new(&PrimitiveDesc::reorder(&engine, &short, &layout, None)?)?
        .execute(&stream, &[(arg::SRC, &plain), (arg::DST, &packed)])?;

    let src = Memory::from_slice(&engine, &stream, &long, &[1f32, 2.0, 3.0, 4.0])?;
    let dst = Memory::zeros(&engine, &stream, &short)?;
    Primitive::new(&desc)?
        .execute(&stream, &[(arg::SRC, &src), (arg::WEIGHTS, &packed), (arg::DST, &dst)])?;
    let mut result = [0f32; 2];
    dst.read(&stream, &mut result)?;
    assert_eq!(result, [12.0, 34.0]);
    Ok(())
}

#[test]
fn a_chain_stores_and_rounds() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let attr = Attr::new()?.post_ops(&PostOps::new()?.store(&vector(1))?.round(DataType::S8)?)?;
    let stored = Memory::zeros(&engine, &stream, &vector(1))?;
    let dst = Memory::zeros(&engine, &stream, &vector(1))?;
    Primitive::new(&PrimitiveDesc::fill(&engine, 2.5, &vector(1), Some(&attr))?)?
        .execute(&stream, &[(arg::post_op(0), &stored), (arg::DST, &dst)])?;
    let mut results = [0f32; 2];
    stored.read(&stream, &mut results[..1])?;
    dst.read(&stream, &mut results[1..])?;
    assert_eq!(results, [2.5, 2.0]);
    Ok(())
}

#[test]
fn a_gather_reduces_beside_its_dropout() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let chain = PostOps::new()?.reduce(ReductionAlg::Sum, &vector(1))?.dropout(1.0, 7, 0, AtRuntime::None)?;
    let attr = Attr::new()?.post_ops(&chain)?;
    let positions = MemoryDesc::new(&[2], DataType::S64)?;
    let desc = PrimitiveDesc::gather(&engine, Indexing::Slices, 0, &vector(3), &positions, &vector(2), Some(&attr))?;
    let zeros = |desc: &MemoryDesc| Memory::zeros(&engine, &stream, desc);
    let (table, indices, total, dst) = (zeros(&vector(3))?, zeros(&positions)?, zeros(&vector(1))?, zeros(&vector(2))?);
    table.write(&stream, &[1f32, 2.0, 4.0])?;
    indices.write(&stream, &[-1i64, 0])?;
    Primitive::new(&desc)?.execute(
        &stream,
        &[(arg::SRC, &table), (arg::INDICES, &indices), (arg::post_op(0), &total), (arg::DST, &dst)],
    )?;
    let mut results = [9f32; 3];
    total.read(&stream, &mut results[..1])?;
    dst.read(&stream, &mut results[1..])?;
    assert_eq!(results, [5.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn threads_share_a_primitive_with_run_time_scales() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let chain = PostOps::new()?.binary(BinaryAlg::Add, OperandOrder::Second, &vector(1))?;
    let attr = Attr::new()?.post_ops(&chain)?.input_scales(arg::post_op(0), 0)?;
    let join = Primitive::new(&PrimitiveDesc::concat(
        &engine,
        0,
        &[&vector(1), &vector(1)],
        &vector(2),
        Some(&attr),
    )?)?;
    let run = |value: f32| -> Result<[f32; 2]> {
        let stream = Stream::new(&engine)?;
        let given = Memory::from_slice(&engine, &stream, &vector(1), &[value])?;
        let dst = Memory::zeros(&engine, &stream, &vector(2))?;
        let inputs =
            [arg::multiple_src(0), arg::multiple_src(1), arg::post_op(0), arg::scales(arg::post_op(0))];
        let mut args = inputs.map(|id| (id, &given)).to_vec();
        args.push((arg::DST, &dst));
        join.execute(&stream, &args)?;
        let mut result = [0f32; 2];
        dst.read(&stream, &mut result).map(|()| result)
    };
    std::thread::scope(|scope| {
        for value in [1.0, 2.0, 3.0] {
            scope.spawn(move || assert_eq!(run(value), Ok([value + value * value; 2])));
        }
    });
    Ok(())
}

#[test]
fn errors_carry_the_message() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let attr = Attr::new()?.output_scales(1, &[1.0; 3])?;
    let error = PrimitiveDesc::reorder(&engine, &vector(4), &vector(4), Some(&attr)).unwrap_err();
    assert!(matches!(&error, Error::InvalidArgument(message) if message.contains("needs 4 scales, got 3")));
    assert!(Memory::from_slice(&engine, &stream, &vector(4), &[0f32; 3]).is_err());
    assert!(Memory::zeros(&engine, &stream, &vector(4))?.read(&stream, &mut [0f32; 5]).is_err());
    assert!(MemoryDesc::strided(&[2, 2], F32, &[1]).is_err());
    Ok(())
}

#[test]
fn values_must_be_of_the_tensors_type_or_bytes() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let error = Memory::from_slice(&engine, &stream, &vector(2), &[1, 2]).unwrap_err();
    assert_eq!(error.to_string(), "memory: the tensor's values are not i32");
    let one = Memory::from_slice(&engine, &stream, &vector(1), &1f32.to_ne_bytes())?;
    assert!(one.read(&stream, &mut [0u16; 2]).is_err());
    let mut result = [0f32];
    one.read(&stream, &mut result)?;
    assert_eq!(result, [1.0]);
    Ok(())
}

#[test]
fn the_disk_cache_is_shown_and_cleared() -> Result<()> {
    std::env::set_var("FUSEPRIM_CACHE_DIR", "");
    assert_eq!(fuseprim::disk_cache_report(&[&Engine::cpu(1)?])?, "the disk cache is off");
    assert_eq!(fuseprim::clear_disk_cache()?, 0);
    Ok(())
}

#[test]
fn params_reach_the_library() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let (large, small) = (MemoryDesc::new(&[1, 1, 5, 5], F32)?, MemoryDesc::new(&[1, 1, 3, 3], F32)?);
    let pool = |params| PrimitiveDesc::pooling(&engine, PoolingAlg::Max, &params, &large, &small, None, None);
    let params = PoolingParams::default().kernel(&[2, 2])?;
    assert!(pool(params.clone()).is_err());
    assert_eq!(pool(params.clone().ceil_mode(true))?.scratchpad_size(), 0);
    let error = pool(params.ceil_mode(true).strides(&[2])?).unwrap_err();
    assert_eq!(error.to_string(), "params: strides has 1 entries for 2 spatial dimensions");
    assert!(FftParams::default().axes(&[0, 1, 2, 3]).is_err());

    let params = AttentionParams::default().causal(Causal::BottomRight);
    let desc =
        PrimitiveDesc::attention(&engine, 1.0, &params, &large, &large, &large, None, None, &large, None, None)?;
    assert!(desc.plan().contains("bottom_right"));
    Ok(())
}

#[test]
fn attention_params_keep_their_descriptors() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let (one, three) = (MemoryDesc::new(&[1, 1, 1, 1], F32)?, MemoryDesc::new(&[1, 1, 3, 1], F32)?);
    let mask = Memory::from_slice(&engine, &stream, &vector(3), &[0f32, 0.0, f32::NEG_INFINITY])?;
    let words = MemoryDesc::mask_summary(&vector(3))?;
    let summary = Memory::zeros(&engine, &stream, &words)?;
    Primitive::new(&PrimitiveDesc::mask_summary(&engine, &vector(3), &words, None)?)?
        .execute(&stream, &[(arg::MASK, &mask), (arg::DST, &summary)])?;

    // The copy outlives both the descriptor that was given and the params that it came from.
    let first = AttentionParams::default().sinks(&vector(1))?.mask_summary(&words)?;
    let params = first.clone().window_sides(WindowSides::Left).window_left(1);
    drop(first);
    let params = std::thread::spawn(move || params).join().unwrap();
    let desc =
        PrimitiveDesc::attention(&engine, 1.0, &params, &one, &three, &three, Some(&vector(3)), None, &one, None, None)?;

    let (query, sinks) = (Memory::zeros(&engine, &stream, &one)?, Memory::zeros(&engine, &stream, &vector(1))?);
    let values = Memory::from_slice(&engine, &stream, &three, &[1f32, 6.0, 100.0])?;
    let dst = Memory::zeros(&engine, &stream, &one)?;
    Primitive::new(&desc)?.execute(
        &stream,
        &[
            (arg::QUERY, &query),
            (arg::KEY, &values),
            (arg::VALUE, &values),
            (arg::MASK, &mask),
            (arg::MASK_SUMMARY, &summary),
            (arg::SINKS, &sinks),
            (arg::DST, &dst),
        ],
    )?;
    let mut result = [0f32];
    dst.read(&stream, &mut result)?;
    assert_eq!(result, [3.0]);
    Ok(())
}

#[test]
fn weights_are_quantized_by_group_and_multiplied_by_expert() -> Result<()> {
    let engine = Engine::cpu(1)?;
    let stream = Stream::new(&engine)?;
    let (real, narrow) = (MemoryDesc::new(&[2, 4, 1], F32)?, MemoryDesc::new(&[2, 4, 1], DataType::S4)?);
    let by_group = MemoryDesc::new(&[2, 2, 1], F32)?;
    let values = Memory::from_slice(&engine, &stream, &real, &[7f32, -1.0, 4.0, 14.0, 0.0, 0.0, -28.0, 8.0])?;
    let (weights, scales) = (Memory::zeros(&engine, &stream, &narrow)?, Memory::zeros(&engine, &stream, &by_group)?);
    let computed = Attr::new()?.computed_quantization(&by_group, None, &[2, 1])?;
    Primitive::new(&PrimitiveDesc::reorder(&engine, &real, &narrow, Some(&computed))?)?
        .execute(&stream, &[(arg::SRC, &values), (arg::DST, &weights), (arg::scales(arg::DST), &scales)])?;
    let mut bytes = [0u8; 4];
    weights.read(&stream, &mut bytes)?;
    assert_eq!(bytes, [0xf7, 0x72, 0x00, 0x29]);

    let (rows, bounds) = (MemoryDesc::new(&[3, 4], F32)?, MemoryDesc::new(&[2], DataType::S32)?);
    let column = MemoryDesc::new(&[3, 1], F32)?;
    let given = Attr::new()?.quantization(arg::WEIGHTS, Some(&by_group), None, &[2, 1])?;
    let desc = PrimitiveDesc::grouped_matmul(&engine, &rows, &narrow, &bounds, None, None, &column, Some(&given))?;
    let src = Memory::from_slice(&engine, &stream, &rows, &[1f32; 12])?;
    let ends = Memory::from_slice(&engine, &stream, &bounds, &[1i32, 3])?;
    let dst = Memory::zeros(&engine, &stream, &column)?;
    Primitive::new(&desc)?.execute(
        &stream,
        &[
            (arg::SRC, &src),
            (arg::WEIGHTS, &weights),
            (arg::scales(arg::WEIGHTS), &scales),
            (arg::ENDS, &ends),
            (arg::DST, &dst),
        ],
    )?;
    let mut result = [0f32; 3];
    dst.read(&stream, &mut result)?;
    assert_eq!(result, [24.0, -20.0, -20.0]);
    Ok(())
}
