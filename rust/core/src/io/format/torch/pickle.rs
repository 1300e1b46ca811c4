//! Parses a pickle into a graph of plain data. Nothing that it names is imported or called.
//!
//! The nodes live in one list and refer to each other by position, so shared and circular references
//! cost nothing, and dropping the graph does not recurse.

use super::opcode as op;
use std::collections::HashMap;
use std::io::{self, BufRead, ErrorKind, Read, Take};

/// The most bytes that a pickle may have. The elements of tensors are not in it.
pub(super) const MAX_BYTES: u64 = 100_000_000;
/// The most opcodes that a pickle may have. Each adds at most one object, and a tensor takes about 30.
const MAX_OPCODES: usize = 10_000_000;

/// A Python value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Bool(bool),
    Int(i64),
    /// A position in the graph.
    Node(usize),
    /// `None`, a float, bytes, or an integer of more than 64 bits. No tensor depends on which.
    Other,
}

#[derive(Debug)]
pub(super) enum Node {
    Text(Box<str>),
    /// A class or a function, by the texts that name it.
    Global {
        module: Value,
        name: Value,
    },
    /// A tuple, a list or a set.
    Sequence(Vec<Value>),
    Dict(Vec<(Value, Value)>),
    /// The id of something that is stored outside the pickle.
    Persistent(Value),
    Object(Box<Object>),
}

/// What Python would get by calling `callable`, and what it would then put in the result.
#[derive(Debug)]
pub(super) struct Object {
    pub callable: Value,
    pub arguments: Value,
    /// Its attributes, and any keyword arguments.
    pub state: Vec<Value>,
    /// What is appended to it, if it is a kind of list.
    pub items: Vec<Value>,
    /// What is assigned to its keys, if it is a kind of dict.
    pub entries: Vec<(Value, Value)>,
}

impl Node {
    /// Calls `visit` with each value that this refers to.
    pub fn for_each_child(&self, mut visit: impl FnMut(Value)) {
        let mut entries: &[(Value, Value)] = &[];
        match self {
            Node::Text(_) | Node::Global { .. } => {}
            Node::Sequence(items) => items.iter().copied().for_each(&mut visit),
            Node::Dict(own) => entries = own,
            Node::Persistent(id) => visit(*id),
            Node::Object(object) => {
                visit(object.callable);
                visit(object.arguments);
                object.state.iter().chain(&object.items).copied().for_each(&mut visit);
                entries = &object.entries;
            }
        }
        for &(key, value) in entries {
            visit(key);
            visit(value);
        }
    }
}

/// A parsed pickle.
pub(super) struct Pickle {
    pub nodes: Vec<Node>,
    pub root: Value,
    /// The bytes that it took.
    pub len: u64,
}

impl Pickle {
    /// Reads one pickle, and nothing after its end.
    pub fn parse(from: impl BufRead) -> Result<Pickle, String> {
        let mut machine = Machine {
            input: from.take(MAX_BYTES),
            nodes: Vec::new(),
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        let outcome = machine.run();
        let len = MAX_BYTES - machine.input.limit();
        match outcome {
            Ok(root) => Ok(Pickle { nodes: machine.nodes, root, len }),
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                Err(format!("the pickle cannot be read at its byte {len}: {error}"))
            }
            Err(_) if len == MAX_BYTES => Err(too_long()),
            Err(_) => Err("the file is cut off within its pickle".into()),
        }
    }

    pub fn node(&self, value: Value) -> Option<&Node> {
        let Value::Node(position) = value else { return None };
        Some(&self.nodes[position])
    }

    pub fn text(&self, value: Value) -> Option<&str> {
        let Node::Text(text) = self.node(value)? else { return None };
        Some(text)
    }

    pub fn sequence(&self, value: Value) -> Option<&[Value]> {
        let Node::Sequence(items) = self.node(value)? else { return None };
        Some(items)
    }

    /// The module and the name of a class or a function.
    pub fn global(&self, value: Value) -> Option<(&str, &str)> {
        let Node::Global { module, name } = self.node(value)? else { return None };
        Some((self.text(*module)?, self.text(*name)?))
    }
}

pub(super) fn too_long() -> String {
    format!("the pickle is past the limit of {MAX_BYTES} bytes")
}

struct Machine<R> {
    input: Take<R>,
    nodes: Vec<Node>,
    stack: Vec<Value>,
    /// The heights that the stack had at each open `MARK`.
    marks: Vec<usize>,
    memo: HashMap<u64, Value>,
}

fn damaged(reason: &str) -> io::Error {
    io::Error::other(format!("it is damaged: {reason}"))
}

impl<R: BufRead> Machine<R> {
    fn run(&mut self) -> io::Result<Value> {
        for _ in 0..MAX_OPCODES {
            let opcode = self.read_unsigned(1)? as u8;
            if opcode == op::STOP {
                return self.pop();
            }
            if let Some(value) = self.make_value(opcode)? {
                self.stack.push(value);
            } else {
                self.change_state(opcode)?;
            }
        }
        Err(io::Error::other(format!("it is past the limit of {MAX_OPCODES} opcodes")))
    }

    /// The value that an opcode pushes, or `None` if it is not of that kind.
    fn make_value(&mut self, opcode: u8) -> io::Result<Option<Value>> {
        Ok(Some(match opcode {
            op::NONE => Value::Other,
            op::NEWTRUE => Value::Bool(true),
            op::NEWFALSE => Value::Bool(false),
            op::BININT1 => Value::Int(self.read_unsigned(1)? as i64),
            op::BININT2 => Value::Int(self.read_unsigned(2)? as i64),
            op::BININT => Value::Int(i64::from(self.read_unsigned(4)? as i32)),
            op::LONG1 => self.read_long(1)?,
            op::LONG4 => self.read_long(4)?,
            op::INT | op::LONG => match self.read_line()?.as_slice() {
                b"00" => Value::Bool(false),
                b"01" => Value::Bool(true),
                digits => {
                    let digits = String::from_utf8_lossy(digits);
                    digits.trim_end_matches('L').parse().map_or(Value::Other, Value::Int)
                }
            },
            op::BINFLOAT => self.read_unsigned(8).map(|_| Value::Other)?,
            op::SHORT_BINBYTES => self.read_counted(1).map(|_| Value::Other)?,
            op::BINBYTES => self.read_counted(4).map(|_| Value::Other)?,
            op::BINBYTES8 | op::BYTEARRAY8 => self.read_counted(8).map(|_| Value::Other)?,
            op::SHORT_BINUNICODE | op::SHORT_BINSTRING => self.read_text(1)?,
            op::BINUNICODE | op::BINSTRING => self.read_text(4)?,
            op::BINUNICODE8 => self.read_text(8)?,

            op::EMPTY_TUPLE | op::EMPTY_LIST | op::EMPTY_SET => {
                self.add(Node::Sequence(Vec::new()))
            }
            op::EMPTY_DICT => self.add(Node::Dict(Vec::new())),
            op::TUPLE1 | op::TUPLE2 | op::TUPLE3 => {
                let items = self.pop_several(usize::from(opcode - op::TUPLE1) + 1)?;
                self.add(Node::Sequence(items))
            }
            op::TUPLE | op::FROZENSET => {
                let items = self.pop_to_mark()?;
                self.add(Node::Sequence(items))
            }

            op::GLOBAL => {
                let module = self.read_line().map(|line| self.add_text(line))?;
                let name = self.read_line().map(|line| self.add_text(line))?;
                self.add(Node::Global { module, name })
            }
            op::STACK_GLOBAL => {
                let name = self.pop()?;
                let module = self.pop()?;
                self.add(Node::Global { module, name })
            }
            op::BINPERSID => {
                let id = self.pop()?;
                self.add(Node::Persistent(id))
            }
            op::REDUCE | op::NEWOBJ | op::NEWOBJ_EX => {
                let keywords = self.pop_several(usize::from(opcode == op::NEWOBJ_EX))?;
                let arguments = self.pop()?;
                let callable = self.pop()?;
                self.add_object(callable, arguments, keywords)
            }
            op::OBJ => {
                let values = self.pop_to_mark()?;
                let (&class, rest) = values.split_first().ok_or_else(|| damaged("OBJ is empty"))?;
                let arguments = self.add(Node::Sequence(rest.into()));
                self.add_object(class, arguments, Vec::new())
            }

            op::DUP => self.top()?,
            op::BINGET => self.recall(1)?,
            op::LONG_BINGET => self.recall(4)?,
            _ => return Ok(None),
        }))
    }

    /// Carries out an opcode that pushes nothing.
    fn change_state(&mut self, opcode: u8) -> io::Result<()> {
        match opcode {
            op::PROTO => {
                let protocol = self.read_unsigned(1)?;
                if protocol > 5 {
                    return Err(io::Error::other(format!("protocol {protocol} is not supported")));
                }
            }
            op::FRAME => drop(self.read_unsigned(8)?),
            op::MARK => self.marks.push(self.stack.len()),
            op::POP => drop(self.pop()?),
            op::POP_MARK => drop(self.pop_to_mark()?),
            op::BINPUT | op::LONG_BINPUT | op::MEMOIZE => {
                let key = match opcode {
                    op::BINPUT => self.read_unsigned(1)?,
                    op::LONG_BINPUT => self.read_unsigned(4)?,
                    _ => self.memo.len() as u64,
                };
                self.memo.insert(key, self.top()?);
            }
            op::APPEND => self.pop_several(1).and_then(|items| self.append(&items))?,
            op::APPENDS | op::ADDITEMS => {
                self.pop_to_mark().and_then(|items| self.append(&items))?
            }
            op::SETITEM => self.pop_several(2).and_then(|pair| self.set_items(&pair))?,
            op::SETITEMS => self.pop_to_mark().and_then(|pairs| self.set_items(&pairs))?,
            op::BUILD => {
                let state = self.pop()?;
                let Node::Object(object) = self.top_node()? else {
                    return Err(damaged("BUILD has no object"));
                };
                object.state.push(state);
            }
            _ if op::TEXT_PROTOCOL.contains(&opcode) => {
                return Err(io::Error::other("it is in protocol 0, which cannot refer to tensors"));
            }
            _ => return Err(io::Error::other(format!("opcode {opcode:#04x} is not supported"))),
        }
        Ok(())
    }

    fn append(&mut self, new_items: &[Value]) -> io::Result<()> {
        match self.top_node()? {
            Node::Sequence(items) => items.extend(new_items),
            Node::Object(object) => object.items.extend(new_items),
            _ => return Err(damaged("items are appended to what is not a list")),
        }
        Ok(())
    }

    fn set_items(&mut self, keys_and_values: &[Value]) -> io::Result<()> {
        let (pairs, []) = keys_and_values.as_chunks() else {
            return Err(damaged("a key has no value"));
        };
        let pairs = pairs.iter().map(|&[key, value]| (key, value));
        match self.top_node()? {
            Node::Dict(entries) => entries.extend(pairs),
            Node::Object(object) => object.entries.extend(pairs),
            _ => return Err(damaged("keys are set in what is not a dict")),
        }
        Ok(())
    }

    fn add(&mut self, node: Node) -> Value {
        self.nodes.push(node);
        Value::Node(self.nodes.len() - 1)
    }

    /// Python 2's strings may be any bytes, and those that are not UTF-8 count as bytes.
    fn add_text(&mut self, bytes: Vec<u8>) -> Value {
        String::from_utf8(bytes).map_or(Value::Other, |text| self.add(Node::Text(text.into())))
    }

    fn add_object(&mut self, callable: Value, arguments: Value, state: Vec<Value>) -> Value {
        let object = Object { callable, arguments, state, items: Vec::new(), entries: Vec::new() };
        self.add(Node::Object(object.into()))
    }

    /// The height of the stack without its top `count` values, none of which may be under a mark.
    fn height_below(&self, count: usize) -> io::Result<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        let height = self.stack.len().checked_sub(count).filter(|&height| height >= floor);
        height.ok_or_else(|| damaged("an opcode has too few values"))
    }

    fn top(&self) -> io::Result<Value> {
        Ok(self.stack[self.height_below(1)?])
    }

    fn top_node(&mut self) -> io::Result<&mut Node> {
        let Value::Node(position) = self.top()? else {
            return Err(damaged("a number is used as an object"));
        };
        Ok(&mut self.nodes[position])
    }

    fn pop(&mut self) -> io::Result<Value> {
        let value = self.top()?;
        self.stack.pop();
        Ok(value)
    }

    fn pop_several(&mut self, count: usize) -> io::Result<Vec<Value>> {
        let height = self.height_below(count)?;
        Ok(self.stack.drain(height..).collect())
    }

    fn pop_to_mark(&mut self) -> io::Result<Vec<Value>> {
        let height = self.marks.pop().ok_or_else(|| damaged("a MARK is missing"))?;
        Ok(self.stack.drain(height..).collect())
    }

    fn recall(&mut self, key_bytes: usize) -> io::Result<Value> {
        let key = self.read_unsigned(key_bytes)?;
        self.memo.get(&key).copied().ok_or_else(|| damaged("a reference leads nowhere"))
    }

    /// Reads a little-endian number of up to 8 bytes.
    fn read_unsigned(&mut self, byte_count: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..byte_count])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Reads a length of `length_bytes`, and then that many bytes. Memory is taken as they arrive.
    fn read_counted(&mut self, length_bytes: usize) -> io::Result<Vec<u8>> {
        let length = self.read_unsigned(length_bytes)?;
        let mut bytes = Vec::new();
        if (self.input.by_ref().take(length).read_to_end(&mut bytes)? as u64) < length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    fn read_text(&mut self, length_bytes: usize) -> io::Result<Value> {
        let bytes = self.read_counted(length_bytes)?;
        Ok(self.add_text(bytes))
    }

    /// Reads an integer of any length in two's complement.
    fn read_long(&mut self, length_bytes: usize) -> io::Result<Value> {
        let bytes = self.read_counted(length_bytes)?;
        if bytes.len() > 8 {
            return Ok(Value::Other);
        }
        let is_negative = bytes.last().is_some_and(|&last| last >= 0x80);
        let mut extended = [if is_negative { 0xff } else { 0 }; 8];
        extended[..bytes.len()].copy_from_slice(&bytes);
        Ok(Value::Int(i64::from_le_bytes(extended)))
    }

    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input.read_until(b'\n', &mut line)?;
        if line.pop() != Some(b'\n') {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_of(bytes: &[u8]) -> String {
        Pickle::parse(bytes).err().unwrap()
    }

    #[test]
    fn reads_each_kind_of_integer_and_stops_at_the_end() {
        let bytes =
            b"(K\xffM\x00\x01J\xfe\xff\xff\xff\x8a\x05\0\0\0\0\x01\x8a\x01\x80L7L\nI01\nt.rest";
        let pickle = Pickle::parse(&bytes[..]).unwrap();
        let (flag, numbers) = pickle.sequence(pickle.root).unwrap().split_last().unwrap();
        assert_eq!(numbers, [255, 256, -2, 1 << 32, -128, 7].map(Value::Int));
        assert_eq!(*flag, Value::Bool(true));
        assert_eq!(&bytes[pickle.len as usize..], b"rest");
    }

    #[test]
    fn names_what_is_wrong() {
        assert!(error_of(b"N(0.").contains("too few values"));
        assert!(error_of(b"h\x01.").contains("leads nowhere"));
        assert!(error_of(b"}(Nu.").contains("no value"));
        assert!(error_of(b"\x8e\xff\xff\xff\xff\xff\xff\xff\xff.").contains("cut off"));
        assert!(error_of(b"\x80\x06N.").contains("protocol 6"));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let bytes = [&b"N"[..], &[op::TUPLE1; 200_000], b"."].concat();
        assert_eq!(Pickle::parse(&bytes[..]).unwrap().nodes.len(), 200_000);
    }
}
