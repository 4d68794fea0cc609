use crate::harness::*;

fn notebook() -> String {
    let picture = "iVBORw0KGgoAAAANSUhEUg".repeat(30);
    let counting: Vec<String> = (1..=500).map(|n| format!("step {n}\n")).collect();
    let outputs = json!([
        {"output_type": "stream", "name": "stdout", "text": "10%\r"},
        {"output_type": "stream", "name": "stdout", "text": "100%\n"},
        {"output_type": "display_data", "data": {"image/png": picture, "text/plain": ["<Figure>"]}},
        {"output_type": "execute_result", "data": {"text/plain": counting}},
        {"output_type": "execute_result", "data": {"text/html": format!("<img src=\"data:image/png;base64,{picture}\">")}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["\u{1b}[0;31mKeyError\u{1b}[0m: 'a'"]},
    ]);
    let cells = json!([
        {"cell_type": "markdown", "source": ["# Growth\n", "![plot](attachment:a.png)"], "attachments": {"a.png": {"image/png": picture}}},
        {"cell_type": "code", "execution_count": 5, "source": "fence = \"```\"\nplot(rate)", "outputs": outputs},
    ]);
    let metadata = json!({"language_info": {"name": "python"}});
    format!("{:#}", json!({"cells": cells, "metadata": metadata, "nbformat": 4}))
}

#[test]
fn cells_come_in_order_with_short_outputs_and_no_base64() {
    let world = World::new();
    let mut client = world.write("a.ipynb", notebook()).client();
    let text = client.ok("readDocument", json!({"path": "a.ipynb"}));
    for part in [
        "## Cell 1 (markdown)\n\n# Growth\n![plot](attachment:a.png)\n\n[Picture: attachment:a.png]\n\n## Cell 2",
        "(code, In [5])\n\n````python\nfence = \"```\"\nplot(rate)\n````\n\nOutput:\n```\n100%\n```\n\n[Picture: image/png]",
        "step 15\n[470 lines, ",
        "left out.]\nstep 486\n",
        "Error:\n```\nKeyError: 'a'\n```\n",
    ] {
        has(&text, part);
    }
    lacks(&text, "iVBOR");
    world.write("a.ipynb", format!("\u{FEFF}{}", notebook().replace('\n', "\r\n")));
    assert_eq!(client.ok("readDocument", json!({"path": "a.ipynb"})), text);
    world.write("a.ipynb", &notebook()[..900]);
    has(client.err("readDocument", json!({"path": "a.ipynb"})), "truncated");
}

#[test]
fn read_file_gives_the_json_and_points_to_read_document() {
    let world = World::new();
    let mut client = world.write("a.ipynb", notebook()).client();
    let reply = client.call("readFile", json!({"path": "a.ipynb"}));
    assert_eq!(reply.blocks()[0], notebook());
    has(reply.blocks()[1], "readDocument");
    assert!(client.pages("readFile", json!({"path": "a.ipynb", "maxBytes": 1000})).len() > 5);
}

#[test]
fn an_edit_leaves_valid_json_or_is_refused() {
    let world = World::new();
    let mut client = world.write("a.ipynb", notebook()).client();
    let mut edit = |new| {
        client.call("editFile", json!({"path": "a.ipynb", "oldString": "(rate)", "newString": new}))
    };
    for broken in ["(\"rate\")", "(rate)\nshow()", r"(\d)"] {
        has(edit(broken).err(), "would not be valid JSON");
        assert_eq!(world.read("a.ipynb"), notebook());
    }
    edit(r#"(\"rate\")\nshow()"#).ok();
    has(client.ok("readDocument", json!({"path": "a.ipynb"})), "plot(\"rate\")\nshow()\n");
}
