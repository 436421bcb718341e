//! A CAESAR plugin: an MCP server on standard input and output. Log to standard error.

use serde_json::{Value, json};

fn tool() -> Value {
    json!({
        "name": "my_plugin",
        "description": "Greets someone by name.",
        "inputSchema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
        // Remove this if the tool changes anything.
        "annotations": {"readOnlyHint": true},
    })
}

fn work(settings: &Value, arguments: &Value) -> Result<Value, &'static str> {
    let name = arguments["name"].as_str().ok_or("give a name")?;
    Ok(json!({"text": format!("{}, {name}!", settings["greeting"].as_str().unwrap_or("Hello"))}))
}

fn answer(settings: &Value, request: &Value) -> Value {
    match request["method"].as_str() {
        Some("initialize") => {
            let server = json!({"name": "my_plugin", "version": "0.1.0"});
            let capabilities = json!({"tools": {}});
            json!({"result": {"protocolVersion": "2025-06-18", "capabilities": capabilities, "serverInfo": server}})
        }
        Some("tools/list") => json!({"result": {"tools": [tool()]}}),
        Some("tools/call") => {
            let outcome = work(settings, &request["params"]["arguments"]);
            let text = outcome.as_ref().map_or_else(ToString::to_string, ToString::to_string);
            json!({"result": {"content": [{"type": "text", "text": text}], "isError": outcome.is_err()}})
        }
        Some("ping") => json!({"result": {}}),
        _ => json!({"error": {"code": -32601, "message": "no such method"}}),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = serde_json::from_str(&std::env::var("CAESAR_PLUGIN_SETTINGS").unwrap_or("{}".into()))?;
    for line in std::io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if let Some(id) = request.get("id") {
            let mut reply = answer(&settings, &request);
            (reply["jsonrpc"], reply["id"]) = ("2.0".into(), id.clone());
            println!("{reply}");
        }
    }
    Ok(())
}

#[test]
fn it_greets() {
    assert_eq!(work(&json!({}), &json!({"name": "world"})), Ok(json!({"text": "Hello, world!"})));
}
