"""The parts of TensorFlow's protocol buffers that we read. The parsers skip all other fields."""

from lowerings.messages import declare

MESSAGES = {
    "SavedModel": "1 saved_model_schema_version int64, 2 meta_graphs *MetaGraphDef",
    "MetaGraphDef": """1 meta_info_def MetaInfoDef, 2 graph_def GraphDef, 3 saver_def SaverDef,
        4 collection_def string>CollectionDef, 5 signature_def string>SignatureDef,
        7 object_graph_def SavedObjectGraph""",
    "MetaInfoDef": "2 stripped_op_list OpList, 4 tags *string",
    "OpList": "1 op *OpDef",
    "OpDef": "1 name string, 2 input_arg *ArgDef, 3 output_arg *ArgDef, 4 attr *AttrDef",
    "ArgDef": """1 name string, 3 type DataType, 4 type_attr string, 5 number_attr string,
        6 type_list_attr string""",
    "AttrDef": "1 name string, 3 default_value AttrValue",
    "SaverDef": "3 restore_op_name string",
    "CollectionDef": "1 node_list NodeList, 2 bytes_list BytesList",
    "NodeList": "1 value *string",
    "BytesList": "1 value *bytes",
    "VariableDef": "1 variable_name string",
    "SignatureDef": "1 inputs string>TensorInfo, 2 outputs string>TensorInfo",
    "TensorInfo": """1 name string, 2 dtype DataType, 3 tensor_shape TensorShapeProto,
        4 coo_sparse CooSparse, 5 composite_tensor CompositeTensor""",
    "CooSparse": """1 values_tensor_name string, 2 indices_tensor_name string,
        3 dense_shape_tensor_name string""",
    "CompositeTensor": "2 components *TensorInfo",
    "GraphDef": "1 node *NodeDef, 2 library FunctionDefLibrary, 4 versions VersionDef",
    "VersionDef": "1 producer int32",
    "NodeDef": "1 name string, 2 op string, 3 input *string, 5 attr string>AttrValue",
    "AttrValue": """1 list ?ListValue, 2 s ?bytes, 3 i ?int64, 4 f ?float, 5 b ?bool,
        6 type ?DataType, 7 shape ?TensorShapeProto, 8 tensor ?TensorProto,
        10 func ?NameAttrList""",
    "ListValue": """2 s *bytes, 3 i *int64, 4 f *float, 5 b *bool, 6 type *DataType,
        7 shape *TensorShapeProto, 8 tensor *TensorProto, 9 func *NameAttrList""",
    "NameAttrList": "1 name string",
    "TensorShapeProto": "2 dim *Dim, 3 unknown_rank bool",
    "Dim": "1 size int64",
    "TensorProto": """1 dtype DataType, 2 tensor_shape TensorShapeProto, 4 tensor_content bytes,
        5 float_val *float, 6 double_val *double, 7 int_val *int32, 8 string_val *bytes,
        9 scomplex_val *float, 10 int64_val *int64, 11 bool_val *bool, 12 dcomplex_val *double,
        13 half_val *int32, 16 uint32_val *uint32, 17 uint64_val *uint64, 18 float8_val bytes""",
    "FunctionDefLibrary": """1 function *FunctionDef, 2 gradient *GradientDef,
        3 registered_gradients *RegisteredGradient""",
    "FunctionDef": """1 signature OpDef, 3 node_def *NodeDef, 4 ret string>string,
        6 control_ret string>string, 7 arg_attr uint32>ArgAttrs""",
    "ArgAttrs": "1 attr string>AttrValue",
    "GradientDef": "1 function_name string, 2 gradient_func string",
    "RegisteredGradient": "1 gradient_func string, 2 registered_op_type string",
    "SavedObjectGraph": "1 nodes *SavedObject, 2 concrete_functions string>SavedConcreteFunction",
    "SavedObject": """1 children *ObjectReference, 6 function ?SavedFunction,
        7 variable ?SavedVariable, 8 bare_concrete_function ?SavedBareConcreteFunction,
        9 constant ?SavedConstant, 12 captured_tensor ?CapturedTensor""",
    "ObjectReference": "1 node_id int32, 2 local_name string",
    "SavedFunction": "1 concrete_functions *string",
    "SavedVariable": "3 trainable bool",
    "SavedBareConcreteFunction": "1 concrete_function_name string",
    "SavedConstant": "1 operation string",
    "CapturedTensor": "1 name string, 2 concrete_function string",
    "SavedConcreteFunction": """2 bound_inputs *int32,
        3 canonicalized_input_signature StructuredValue, 4 output_signature StructuredValue""",
    "StructuredValue": """14 bool_value ?bool, 33 tensor_spec_value ?TensorSpecProto,
        51 list_value ?TupleValue, 52 tuple_value ?TupleValue, 53 dict_value ?DictValue""",
    "TensorSpecProto": "1 name string, 2 shape TensorShapeProto, 3 dtype DataType",
    "TupleValue": "1 values *StructuredValue",
    "DictValue": "1 fields string>StructuredValue",
    "BundleHeaderProto": "1 num_shards int32, 2 endianness int32",
    "BundleEntryProto": """1 dtype DataType, 2 shape TensorShapeProto, 3 shard_id int32,
        4 offset int64, 5 size int64, 6 crc32c fixed32, 7 slices *TensorSliceProto""",
    "TensorSliceProto": "1 extent *Extent",
    "Extent": "1 start int64, 2 length ?int64",
    "TrackableObjectGraph": "1 nodes *TrackableObject",
    "TrackableObject": "2 attributes *SerializedTensor",
    "SerializedTensor": "3 checkpoint_key string",
}
DATA_TYPES = """INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8
    QINT32 BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2
    FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2
    FLOAT4_E2M1FN""".split()  # noqa: SIM905
REFERENCE = 100
"""What a TF1 reference to a type adds to its number."""

_TYPE_NUMBERS = {
    f"DT_{name}{suffix}": number + offset
    for number, name in enumerate(DATA_TYPES)
    for suffix, offset in (("", 0), ("_REF", REFERENCE))
}
message = declare(MESSAGES, enums={"DataType": _TYPE_NUMBERS})
"""The class for one of `MESSAGES`."""
