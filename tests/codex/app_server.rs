//! One thread of the real Codex, driven through its app server as an editor drives it.

use std::process::Command;
use std::time::Duration;

use codex::app::server::Server;
use serde_json::{Value, json};
use testkit::Home;

pub struct Thread {
    server: Server,
    pub id: Value,
    pub model: Value,
}

impl Thread {
    /// `command` starts `codex app-server`.
    pub fn start(mut command: Command, home: &Home) -> Self {
        let mut server = Server::start(&mut command, Duration::from_secs(400)).unwrap();
        let mut started = server.call("thread/start", json!({ "cwd": home.project })).unwrap();
        Self { server, id: started["thread"]["id"].take(), model: started["model"].take() }
    }

    pub fn ask(&mut self, prompt: &str) {
        self.turn(json!({ "input": [text(prompt)] }));
    }

    pub fn close(self) {
        self.server.finish();
    }

    pub fn call(&mut self, method: &str, mut params: Value) {
        params["threadId"] = self.id.clone();
        self.server.call(method, params).unwrap();
    }

    pub fn turn(&mut self, params: Value) {
        self.call("turn/start", params);
        self.finish_turn();
    }

    /// Answers the model's questions until the turn has ended.
    pub fn finish_turn(&mut self) {
        loop {
            let message = self.server.wait_for(|it| it["params"]["threadId"] == self.id).unwrap();
            if message["method"] == "item/tool/requestUserInput" {
                let answers = ["Postgres", "user_note: never touch the table X"];
                let result = json!({ "answers": { "db": { "answers": answers } } });
                self.server.send(&json!({ "id": message["id"], "result": result })).unwrap();
            } else if message["method"] == "turn/completed" {
                return assert_eq!(message["params"]["turn"]["status"], "completed", "{message}");
            }
        }
    }
}

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
