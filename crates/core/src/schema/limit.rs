//! Refuses a schema whose references multiply, before a validator or a grammar can take for ever over it.

use std::collections::HashMap;

use serde_json::Value;

use super::walk::{self, COMBINERS, each_node};

/// The most schemas that one value may be checked against, and the longest chain of them.
const MOST_EXPANSION: usize = 10_000;
const DEEPEST_CHAIN: usize = 128;

pub fn check(schema: &Value) -> Result<(), String> {
    let (mut sizes, mut fault) = (HashMap::new(), None);
    each_node(&mut schema.clone(), &mut |_, pointer| {
        let node = schema.pointer(pointer).filter(|_| fault.is_none());
        if node.is_some_and(|node| expansion(schema, node, 0, &mut sizes) > MOST_EXPANSION) {
            fault = Some(format!(
                "at #{pointer} it expands past {MOST_EXPANSION} schemas for one value, or refers to itself without end"
            ));
        }
    });
    fault.map_or(Ok(()), Err)
}

/// How many schemas apply to the very value that `node` does. Nesting into the value is bounded by the value itself.
fn expansion(root: &Value, node: &Value, depth: usize, sizes: &mut HashMap<*const Value, usize>) -> usize {
    const ENDLESS: usize = MOST_EXPANSION + 1;
    if let Some(&size) = sizes.get(&std::ptr::from_ref(node)) {
        return size;
    }
    if depth == DEEPEST_CHAIN {
        return ENDLESS;
    }
    sizes.insert(node, ENDLESS);
    let listed = COMBINERS.iter().filter_map(|key| node[key].as_array()).flatten();
    let single = ["not", "if", "then", "else"].into_iter().filter_map(|key| node.get(key));
    // Under an `$id` a reference starts from somewhere else, which the validator works out.
    let target = node["$ref"].as_str().and_then(|to| walk::target(root, to)).filter(|_| node.get("$id").is_none());
    let size = listed.chain(single).chain(target).map(|part| expansion(root, part, depth + 1, sizes)).sum::<usize>();
    sizes.insert(node, (1 + size).min(ENDLESS));
    (1 + size).min(ENDLESS)
}
