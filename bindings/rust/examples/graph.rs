//! x + relu(x w), for any number of rows, as a graph.

use fuseprim::{sizes, BinaryAlg, DataType::F32, EltwiseAlg, Engine, GraphBuilder};
use fuseprim::{Memory, MemoryDesc, PrimitiveDesc, Stream};

fn main() -> fuseprim::Result<()> {
    let engine = Engine::cpu(0)?;
    let stream = Stream::new(&engine)?;
    let weights =
        Memory::from_slice(&engine, &stream, &MemoryDesc::new(&[2, 2], F32)?, &[1f32, -1.0, 1.0, -1.0])?;

    // [graph]
    let graph = GraphBuilder::new(&engine, None)?;
    let rows = graph.add_size(8)?;
    let x = graph.add_input(sizes![rows, 2], F32, None)?;
    let w = graph.add_constant(weights)?;
    let y = graph.add_tensor(sizes![rows, 2], F32)?;
    graph.add_operation(&PrimitiveDesc::matmul(&engine, &x, &w, None, &y, None)?)?;
    graph.add_operation(&PrimitiveDesc::eltwise(&engine, EltwiseAlg::Relu, 0.0, 0.0, &y, &y, None)?)?;
    graph.add_operation(&PrimitiveDesc::binary(&engine, BinaryAlg::Add, &y, &x, &y, None)?)?;
    graph.add_output(&y, None)?;
    let graph = graph.compile(&stream)?;

    let plan = graph.plan(&[1])?;
    let given = Memory::from_slice(&engine, &stream, &plan.desc_of(0)?, &[1f32, 2.0])?;
    let result = Memory::zeros(&engine, &stream, &plan.desc_of(1)?)?;
    graph.execute(&stream, &[&given, &result], None)?;
    // [end]

    let mut values = [0f32; 2];
    result.read(&stream, &mut values)?;
    println!("{}\n{values:?}", plan.text());
    assert_eq!(values, [4.0, 2.0]);
    Ok(())
}
