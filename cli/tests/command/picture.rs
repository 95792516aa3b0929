use crate::{GRAPH, Sandbox, hostile_graph, scattered_csv};
use roxmltree::{Document, Node};

fn picture(name: &str, content: &str) -> String {
    let sandbox = Sandbox::with(name, content);
    sandbox.run(&format!("plan {name} --timeout 0.1 -o p.svg")).expect(0, "");
    sandbox.text("p.svg")
}

fn titles<'d>(document: &'d Document<'_>) -> Vec<Node<'d, 'd>> {
    document.descendants().filter(|node| node.has_tag_name("title")).collect()
}

#[test]
fn every_buffer_is_inside_the_picture_and_named_on_hover() {
    for (name, content, count) in [
        ("in.csv", scattered_csv(1000), 1000),
        ("g.json", GRAPH.into(), 4),
        ("in.csv", scattered_csv(0), 0),
    ] {
        let text = picture(name, &content);
        let document = Document::parse(&text).unwrap();
        let number =
            |node: Node<'_, '_>, name: &str| node.attribute(name).unwrap().parse::<f64>().unwrap();
        assert_eq!(titles(&document).len(), count);
        for rectangle in titles(&document).iter().filter_map(Node::parent) {
            for (start, length) in [("x", "width"), ("y", "height")] {
                let (start, size) = (number(rectangle, start), number(rectangle, length));
                assert!(
                    start >= 0.0
                        && size > 0.0
                        && start + size <= number(document.root_element(), length)
                );
            }
        }
        assert_eq!(text.contains("bytes live at step"), count > 0);
    }
}

#[test]
fn names_stay_text() {
    let text = picture("g.json", &hostile_graph());
    let document = Document::parse(&text).unwrap();
    assert!(titles(&document)[0].text().unwrap().starts_with("</text>\n16 bytes at"));
}
