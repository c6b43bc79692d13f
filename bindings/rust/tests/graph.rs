use fuseprim::{DataType::*, *};

struct Cpu {
    engine: Engine,
    stream: Stream,
}

impl Cpu {
    fn new() -> Result<Self> {
        let engine = Engine::cpu(1)?;
        Ok(Self { stream: Stream::new(&engine)?, engine })
    }
    fn floats(&self, dims: &[i64], values: &[f32]) -> Result<Memory> {
        Memory::from_slice(&self.engine, &self.stream, &MemoryDesc::new(dims, F32)?, values)
    }
    fn zeros(&self, desc: &MemoryDesc) -> Result<Memory> {
        Memory::zeros(&self.engine, &self.stream, desc)
    }
    fn read<const N: usize>(&self, memory: &Memory) -> Result<[f32; N]> {
        let mut values = [0.0; N];
        memory.read(&self.stream, &mut values).map(|()| values)
    }

    /// relu(x w), for rows of 2.
    fn layer(&self, attr: Option<&Attr>) -> Result<Graph> {
        let graph = GraphBuilder::new(&self.engine, attr)?;
        let x = graph.add_input(sizes![graph.add_size(3)?, 2], F32, None)?;
        let w = graph.add_constant(self.floats(&[2, 2], &[1.0, -1.0, 10.0, 1.0])?)?;
        let dims = graph.dims_of(&x)?;
        let (product, y) = (graph.add_tensor(&dims, F32)?, graph.add_tensor(&dims, F32)?);
        let matmul = PrimitiveDesc::matmul(&self.engine, &x, &w, None, &product, None)?;
        graph.add_operation_with(&matmul, &[], "dense")?;
        let relu = PrimitiveDesc::eltwise(&self.engine, EltwiseAlg::Relu, 0.0, 0.0, &product, &y, None)?;
        graph.add_operation(&relu)?;
        graph.add_output(&y, None)?;
        graph.compile(&self.stream)
    }
}

#[test]
fn threads_share_a_graph_at_their_own_sizes() -> Result<()> {
    let graph = Cpu::new()?.layer(None)?;
    let run = |rows: usize| {
        let cpu = Cpu::new()?;
        let x = cpu.floats(&[rows as i64, 2], &[2.0, 1.0].repeat(rows))?;
        let y = cpu.zeros(&graph.plan(&[rows as i64])?.desc_of(1)?)?;
        graph.execute(&cpu.stream, &[&x, &y], None)?;
        let mut result = vec![0f32; 2 * rows];
        y.read(&cpu.stream, &mut result)?;
        assert_eq!(result, [12.0, 0.0].repeat(rows));
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [1, 2, 7].map(|rows| scope.spawn(move || run(rows)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn a_plan_outlives_its_graph_and_runs_on_addresses() -> Result<()> {
    let cpu = Cpu::new()?;
    let plan = cpu.layer(Some(&Attr::new()?.scratchpad_mode(ScratchpadMode::User)?))?.plan(&[1])?;
    assert!(plan.text().contains(": dense"));
    let (x, mut y, mut scratchpad) = ([1f32, 2.0], [0f32; 2], vec![0u8; plan.scratchpad_size()]);
    let addresses = [x.as_ptr().cast(), y.as_mut_ptr().cast_const().cast()];
    unsafe { plan.execute(&cpu.stream, &addresses, scratchpad.as_mut_ptr().cast()) }?;
    assert_eq!(y, [21.0, 1.0]);
    Ok(())
}

#[test]
fn views_follow_derived_sizes() -> Result<()> {
    let cpu = Cpu::new()?;
    let graph = GraphBuilder::new(&cpu.engine, None)?;
    let n = graph.add_size(4)?;
    let x = graph.add_input(sizes![n, 2], F32, None)?;
    let flat = graph.reshape(&graph.permute(&x, &[1, 0])?, sizes![2 * n])?;
    graph.add_output(&graph.slice(&flat, 0, n * 2 - 1, (n + 1) / 2, -2)?, None)?;
    let second = graph.reinterpret(&x, sizes![2], F32, Some(sizes![2]), 4)?;
    graph.add_output(&graph.broadcast(&second, sizes![n.min(2).max(1), 2])?, Some(sizes![1, 2]))?;
    let remainder = graph.add_tensor(sizes![], F32)?;
    graph.add_operation(&PrimitiveDesc::reorder(
        &cpu.engine,
        &graph.add_size_value(11 % n)?,
        &remainder,
        None,
    )?)?;
    graph.add_output_any(&remainder)?;
    let graph = graph.compile(&cpu.stream)?;
    assert_eq!(graph.output_order(2)?, []);

    let plan = graph.plan(&[3])?;
    let x = cpu.floats(&[3, 2], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0])?;
    let outputs = [1, 2, 3].map(|argument| cpu.zeros(&plan.desc_of(argument).unwrap()).unwrap());
    graph.execute(&cpu.stream, &[&x, &outputs[0], &outputs[1], &outputs[2]], None)?;
    assert_eq!(cpu.read(&outputs[0])?, [5.0, 1.0]);
    assert_eq!(cpu.read(&outputs[1])?, [1.0, 1.0, 3.0, 3.0]);
    assert_eq!(cpu.read(&outputs[2])?, [2.0]);
    Ok(())
}

#[test]
fn an_operation_writes_an_input_with_run_time_scales() -> Result<()> {
    let cpu = Cpu::new()?;
    let graph = GraphBuilder::new(&cpu.engine, None)?;
    let pair = MemoryDesc::new(&[2], F32)?;
    let (x, scales) = (graph.add_input_like(&pair)?, graph.add_input_like(&pair)?);
    let fill = PrimitiveDesc::fill(&cpu.engine, 3.0, &x, Some(&Attr::new()?.runtime_output_scales(1)?))?;
    graph.add_operation_with(&fill, &[(arg::OUTPUT_SCALES, &scales)], "")?;
    let (x, scales) = (cpu.zeros(&pair)?, cpu.floats(&[2], &[2.0, -1.0])?);
    graph.compile(&cpu.stream)?.execute(&cpu.stream, &[&x, &scales], None)?;
    assert_eq!(cpu.read(&x)?, [6.0, -3.0]);
    Ok(())
}

#[test]
fn mistakes_are_errors() -> Result<()> {
    fn is_invalid<T>(result: Result<T>, part: &str) -> bool {
        matches!(result, Err(Error::InvalidArgument(message)) if message.contains(part))
    }
    let cpu = Cpu::new()?;
    let (graph, other) = (GraphBuilder::new(&cpu.engine, None)?, GraphBuilder::new(&cpu.engine, None)?);
    assert!(is_invalid(graph.add_tensor(sizes![other.add_size(2)?], F32), "another graph"));
    assert!(is_invalid(graph.add_input(sizes![2, 2], F32, Some(sizes![1])), "2 dims and 1 strides"));
    let x = graph.add_input(sizes![2], F32, None)?;
    assert!(is_invalid(graph.add_output(&x, Some(sizes![])), "1 dims and 0 strides"));
    let fill = PrimitiveDesc::fill(&cpu.engine, 1.0, &x, None)?;
    assert!(is_invalid(graph.add_operation_with(&fill, &[], "a\0b"), "NUL"));
    assert!(is_invalid(other.add_operation_with(&fill, &[], "ones"), "ones"));

    let (short, long) = (cpu.floats(&[1, 2], &[0.0; 2])?, cpu.floats(&[2, 2], &[0.0; 4])?);
    assert!(is_invalid(cpu.layer(None)?.execute(&cpu.stream, &[&long, &short], None), "output 0"));
    Ok(())
}

#[test]
#[should_panic(expected = "another graph")]
fn symbols_of_two_graphs_do_not_add() {
    let engine = Engine::cpu(1).unwrap();
    let graphs = [(); 2].map(|()| GraphBuilder::new(&engine, None).unwrap());
    let _ = graphs[0].add_size(2).unwrap() + graphs[1].add_size(2).unwrap();
}
