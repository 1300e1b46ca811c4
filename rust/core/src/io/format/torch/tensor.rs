//! What the calls that would rebuild a tensor say of it.

use super::census::{Census, is_numpy_array};
use super::pickle::{Node, Object, Pickle, Value};
use super::storage::{ByteOrder, StorageId, Storages, parse_count, storage_fields};
use crate::dtype::DType;
use crate::io::entry::{ByteSwap, Entry, OpaqueKind, StorageView, TensorInfo};
use crate::layout::{Layout, MAX_RANK, Order};

/// How many Parameters and the like may wrap one tensor. PyTorch writes at most three.
const MAX_WRAPPERS: usize = 8;
/// A class's module and its name are each cut to this many characters.
const MAX_NAME_CHARS: usize = 100;
const DAMAGED: &str = "its description is damaged";

/// The floats of one byte that ndrs lacks, by their names in PyTorch and in .safetensors.
const NARROW_FLOATS: &[(&str, &str)] = &[
    ("float8_e4m3fnuz", "F8_E4M3FNUZ"),
    ("float8_e5m2fnuz", "F8_E5M2FNUZ"),
    ("float8_e8m0fnu", "F8_E8M0"),
];

/// Why a value gives no tensor.
pub(super) enum NoTensor {
    /// It is of this type, which ndrs cannot represent.
    Unsupported(String),
    Invalid(String),
}

impl<Reason: Into<String>> From<Reason> for NoTensor {
    fn from(reason: Reason) -> NoTensor {
        NoTensor::Invalid(reason.into())
    }
}

fn unsupported<T>(kind: impl Into<String>) -> Result<T, NoTensor> {
    Err(NoTensor::Unsupported(kind.into()))
}

/// A tensor as the pickle describes it, in elements.
struct Described<'a> {
    storage: StorageId<'a>,
    /// PyTorch's name for the dtype, if that is not the storage's.
    dtype_name: Option<&'a str>,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
    is_conjugated: bool,
    is_negated: bool,
}

/// Reads tensors from the values of one pickle.
pub(super) struct Tensors<'a> {
    pub pickle: &'a Pickle,
    pub census: &'a Census,
    pub storages: &'a Storages,
}

impl<'a> Tensors<'a> {
    /// The tensor that a value is, with no name. A storage by itself is a vector.
    pub fn read(&self, value: Value) -> Result<TensorInfo, NoTensor> {
        let described = match self.pickle.node(value) {
            Some(Node::Object(object)) => self.describe_object(object, 0)?,
            _ => {
                let storage = self.storage_id(value)?;
                Described {
                    dtype_name: None,
                    offset: 0,
                    shape: vec![storage.len],
                    strides: vec![1],
                    is_conjugated: false,
                    is_negated: false,
                    storage,
                }
            }
        };
        self.locate(described)
    }

    fn describe_object(&self, object: &Object, depth: usize) -> Result<Described<'a>, NoTensor> {
        if is_numpy_array(self.pickle, object) {
            return unsupported("numpy.ndarray");
        }
        if !object.state.is_empty() || !object.items.is_empty() || !object.entries.is_empty() {
            return unsupported(self.class_of(object));
        }
        match self.describe_call(object.callable, object.arguments, depth)? {
            Some(described) => Ok(described),
            None => unsupported(self.class_of(object)),
        }
    }

    /// The tensor that a call gives, or `None` if it is not one of PyTorch's own.
    fn describe_call(
        &self,
        callable: Value,
        arguments: Value,
        depth: usize,
    ) -> Result<Option<Described<'a>>, NoTensor> {
        let Some(function) = self.pickle.global(callable) else { return Ok(None) };
        let Some(arguments) = self.pickle.sequence(arguments) else { return Ok(None) };
        if depth > MAX_WRAPPERS {
            return Err(DAMAGED.into());
        }
        let described = match (function, arguments) {
            (("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2"), _) => {
                self.describe_view(arguments, None, arguments.get(6))?
            }
            (("torch._utils", "_rebuild_tensor_v3"), _) => {
                let dtype_name = self.dtype_name(arguments.get(6))?;
                self.describe_view(arguments, Some(dtype_name), arguments.get(7))?
            }
            (
                ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state")
                | ("torch.nn.parameter", "Parameter"),
                [data, attributes @ ..],
            ) if attributes.len() <= 3 => {
                self.refuse_attached_tensors(attributes)?;
                self.describe_inner(*data, depth)?
            }
            (("torch._utils", "_rebuild_device_tensor_from_cpu_tensor"), [data, dtype, ..]) => {
                let inner = self.describe_inner(*data, depth)?;
                let stored = inner.dtype_name.unwrap_or(inner.storage.dtype.name());
                if self.dtype_name(Some(dtype))? != stored {
                    return unsupported("tensor that is cast as it is loaded");
                }
                inner
            }
            (
                ("torch._tensor", "_rebuild_from_type" | "_rebuild_from_type_v2"),
                &[rebuild, class, arguments, attributes],
            ) => {
                let plain = [("torch", "Tensor"), ("torch.nn.parameter", "Parameter")];
                if !self.pickle.global(class).is_some_and(|class| plain.contains(&class)) {
                    return unsupported(self.name_of(class));
                }
                self.refuse_attached_tensors(&[attributes])?;
                return self.describe_call(rebuild, arguments, depth + 1);
            }
            (("torch._utils", "_rebuild_sparse_tensor"), _) => return unsupported("sparse tensor"),
            (("torch._utils", "_rebuild_qtensor"), _) => return unsupported("quantised tensor"),
            (("torch._utils", "_rebuild_nested_tensor"), _) => return unsupported("nested tensor"),
            (("torch._utils", "_rebuild_meta_tensor_no_storage"), _) => {
                return unsupported("meta tensor");
            }
            _ => return Ok(None),
        };
        Ok(Some(described))
    }

    fn describe_inner(&self, data: Value, depth: usize) -> Result<Described<'a>, NoTensor> {
        let Some(Node::Object(object)) = self.pickle.node(data) else { return Err(DAMAGED.into()) };
        self.describe_object(object, depth + 1)
    }

    /// Such attributes may be the scales without which the elements mean nothing.
    fn refuse_attached_tensors(&self, attributes: &[Value]) -> Result<(), NoTensor> {
        if attributes.iter().any(|&value| self.census.has_tensors(value)) {
            return unsupported("tensor with tensors as attributes");
        }
        Ok(())
    }

    /// Parses the storage, the offset, the shape and the strides that start some arguments.
    fn describe_view(
        &self,
        arguments: &[Value],
        dtype_name: Option<&'a str>,
        flags: Option<&Value>,
    ) -> Result<Described<'a>, NoTensor> {
        let &[storage, offset, shape, strides, ..] = arguments else { return Err(DAMAGED.into()) };
        let mut described = Described {
            storage: self.storage_id(storage)?,
            dtype_name,
            offset: parse_count(offset).ok_or(DAMAGED)?,
            shape: self.parse_axes(shape)?,
            strides: self.parse_axes(strides)?,
            is_conjugated: false,
            is_negated: false,
        };
        let flags = match flags.and_then(|&flags| self.pickle.node(flags)) {
            None => &[][..],
            Some(Node::Dict(flags)) if flags.len() <= 2 => flags,
            Some(_) => return unsupported("tensor with unknown flags"),
        };
        for &(flag, is_set) in flags {
            match (self.pickle.text(flag), is_set) {
                (Some("conj"), Value::Bool(is_set)) => described.is_conjugated = is_set,
                (Some("neg"), Value::Bool(is_set)) => described.is_negated = is_set,
                _ => return unsupported("tensor with unknown flags"),
            }
        }
        Ok(described)
    }

    fn storage_id(&self, value: Value) -> Result<StorageId<'a>, NoTensor> {
        let fields = self.pickle.node(value).and_then(|node| storage_fields(self.pickle, node));
        let Some(fields) = fields else {
            return unsupported("tensor whose storage is not one of the file's");
        };
        Ok(StorageId::parse(self.pickle, fields)?)
    }

    fn parse_axes(&self, value: Value) -> Result<Vec<usize>, NoTensor> {
        let axes = self.pickle.sequence(value).ok_or(DAMAGED)?;
        if axes.len() > MAX_RANK {
            return Err(format!("{} axes are more than the limit of {MAX_RANK}", axes.len()).into());
        }
        Ok(axes.iter().map(|&axis| parse_count(axis)).collect::<Option<_>>().ok_or(DAMAGED)?)
    }

    fn dtype_name(&self, dtype: Option<&Value>) -> Result<&'a str, NoTensor> {
        match dtype.and_then(|&dtype| self.pickle.global(dtype)) {
            Some(("torch", name)) if name.len() <= MAX_NAME_CHARS => Ok(name),
            _ => Err(DAMAGED.into()),
        }
    }

    /// Finds a tensor's place in the file, and checks that it lies inside its storage.
    fn locate(&self, described: Described) -> Result<TensorInfo, NoTensor> {
        let Described { storage: id, dtype_name, offset, shape, strides, .. } = described;
        if id.is_quantized {
            return unsupported("quantised tensor");
        }
        let narrow_float = NARROW_FLOATS.iter().find(|(name, _)| Some(*name) == dtype_name);
        let dtype = match dtype_name {
            None => id.dtype,
            Some(_) if narrow_float.is_some() => DType::U8,
            Some(name) => name.parse().or_else(|_| unsupported(format!("torch.{name}")))?,
        };

        let Some(&storage) = self.storages.by_key.get(id.key) else {
            return Err(format!("its storage, {:?}, is not in the file", id.key).into());
        };
        let start = id.start.saturating_mul(id.dtype.itemsize());
        let end = start.saturating_add(id.len.saturating_mul(id.dtype.itemsize()));
        if end > storage.nbytes {
            return Err(format!("its storage has {} bytes, not {end}", storage.nbytes).into());
        }
        let itemsize = dtype.itemsize();
        let to_bytes =
            |count: usize| count.saturating_mul(itemsize).min(isize::MAX as usize) as isize;
        let strides: Vec<isize> = strides.into_iter().map(to_bytes).collect();
        let layout =
            Layout::checked("its view", to_bytes(offset), &shape, &strides, itemsize, end - start)
                .map_err(|error| error.to_string())?;
        if !start.is_multiple_of(itemsize) {
            return Err(DAMAGED.into());
        }

        let is_dense = layout.is_dense(itemsize, Order::RowMajor);
        let view = StorageView {
            storage,
            strides: (!is_dense).then_some(strides),
            is_conjugated: described.is_conjugated,
            is_negated: described.is_negated,
        };
        let mut swaps = Vec::new();
        if self.storages.byte_order != ByteOrder::NATIVE {
            swaps.extend(ByteSwap::of_number(dtype));
        }
        let offset = storage.offset + (start + layout.offset) as u64;
        let entry = Entry { dtype, shape, order: Order::RowMajor, swaps, offset };
        let mut tensor = TensorInfo::of_view(entry, view);
        if let Some(&(name, safetensors_name)) = narrow_float {
            if !is_dense || described.is_negated {
                return unsupported(format!("strided torch.{name}"));
            }
            tensor.location.entry = Entry::bytes(offset, tensor.nbytes());
            tensor.opaque = Some(OpaqueKind::Safetensors(safetensors_name.into()));
        }
        Ok(tensor)
    }

    /// The name of an object's class, or else of the function that makes it.
    pub fn class_of(&self, object: &Object) -> String {
        let takes_class = matches!(
            self.pickle.global(object.callable),
            Some((_, "_reconstructor" | "_rebuild_wrapper_subclass"))
        );
        match self.pickle.sequence(object.arguments) {
            Some(&[class, ..]) if takes_class => self.name_of(class),
            _ => self.name_of(object.callable),
        }
    }

    fn name_of(&self, mut class: Value) -> String {
        // The legacy format gives the class of an `nn.Module` as an id, with its source code.
        if let Some(Node::Persistent(id)) = self.pickle.node(class)
            && let Some(&[_, inner, ..]) = self.pickle.sequence(*id)
        {
            class = inner;
        }
        match self.pickle.global(class) {
            Some((module, name)) => {
                let full_name = format!("{module:.MAX_NAME_CHARS$}.{name:.MAX_NAME_CHARS$}");
                full_name.escape_debug().to_string()
            }
            None => "Python object".into(),
        }
    }
}
