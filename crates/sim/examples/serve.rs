//! Serves the simulator, to try a client against by hand, and prints a line for each request.
//!
//! `cargo run -p pauseless-sim --example serve -- [PORT [FOLDER]]` also saves the bodies in FOLDER.

use std::error::Error;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use pauseless_sim::{Config, Script, Sim};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let port = arguments.next().map_or(Ok(0), |port| port.parse())?;
    let folder = arguments.next().map(PathBuf::from);
    let sim = Sim::serve(TcpListener::bind((Ipv4Addr::LOCALHOST, port))?, Config::default())?;
    sim.on("@short", Script::new().bash_loop(2, 200).parallel_loop(1, 3, 200));
    sim.on("@long", Script::new().bash_loop(60, 20_000));
    sim.on("@search", Script::new().tool_search("WebFetch").bash("echo found"));
    sim.on("@skill", Script::new().skill("release").skill("release"));
    sim.on("@subagent", Script::new().subagent("@short"));
    println!("{}\nPrompts: @short, @long, @search, @skill, @subagent", sim.url());

    for count in 1.. {
        let record = sim.wait_for(count, |_| true).await.remove(count - 1);
        let (prompt, read) = (record.usage.prompt(), record.usage.cache_read);
        let error = record.error.as_ref().map_or("", |error| &error.message);
        println!(
            "{} {} {:?} {} prompt {prompt} read {read} total ${:.6} {error}",
            record.id,
            record.status,
            record.kind,
            record.model,
            sim.dollars()
        );
        if let Some(folder) = &folder {
            std::fs::write(folder.join(format!("{}.json", record.id)), &record.body)?;
        }
    }
    Ok(())
}
