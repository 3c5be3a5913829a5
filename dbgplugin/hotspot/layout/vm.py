"""Every field, type and constant that is read from a JVM's VMStructs tables, under what is lost without it.

Read one with `structs.field(vm.X)`, `offset`, `static`, `size_of` or `constant`. If this JVM lacks it, that raises,
and the report names the entry and the loss, whoever catches the error. When a JDK renames one, put the new name first.

An entry that `structs.has` asks about selects a layout, so it gives the releases known to have it: `since`, and
`until` if it has gone. There `has` stays true even if the name is not found, so a renamed field is reported as missing
and never passes for an older layout.
"""

from __future__ import annotations

from dbgplugin.hotspot.layout.entries import Constant, Member, NeededFor

_ = NeededFor("Java frames")
BANNER = _.field("Abstract_VM_Version::_s_internal_vm_info_string")
ARRAY_LENGTH = _.field("Array<int>::_length")
BYTE_ARRAY_DATA = _.field("Array<u1>::_data")
METHOD_ARRAY_DATA = _.field("Array<Method*>::_data")
GROWABLE_LENGTH = _.field("GrowableArrayBase::_len", "GenericGrowableArray::_len")
GROWABLE_DATA = _.field("GrowableArray<int>::_data")
SYMBOL_LENGTH = _.field("Symbol::_length")
SYMBOL_BODY = _.field("Symbol::_body")
KLASS_NAME = _.field("Klass::_name")
KLASS_POOL = _.field("InstanceKlass::_constants")
KLASS_METHODS = _.field("InstanceKlass::_methods")
KLASS_SOURCE_FILE = _.field("InstanceKlass::_source_file_name_index")
METHOD_CONST = _.field("Method::_constMethod")
METHOD_ACCESS = _.field("Method::_access_flags")
METHOD_CODE = _.field("Method::_code")
CONST_METHOD = _.type("ConstMethod")
CONST_METHOD_POOL = _.field("ConstMethod::_constants")
CONST_METHOD_CODE_SIZE = _.field("ConstMethod::_code_size")
CONST_METHOD_WORDS = _.field("ConstMethod::_constMethod_size")
CONST_METHOD_NAME = _.field("ConstMethod::_name_index")
CONST_METHOD_SIGNATURE = _.field("ConstMethod::_signature_index")
CONST_METHOD_FLAGS = _.field("ConstMethod::_flags._flags", "ConstMethod::_flags")
HAS_LINES = _.constant("ConstMethodFlags::_misc_has_linenumber_table", "ConstMethod::_has_linenumber_table")
POOL = _.type("ConstantPool")
POOL_HOLDER = _.field("ConstantPool::_pool_holder")
POOL_LENGTH = _.field("ConstantPool::_length")
POOL_TAGS = _.field("ConstantPool::_tags")
POOL_SOURCE_FILE = _.field("ConstantPool::_source_file_name_index", since=17)
CODE_HEAPS = _.field("CodeCache::_heaps", since=9)
ONLY_CODE_HEAP = _.field("CodeCache::_heap")
CODE_HEAP_MEMORY = _.field("CodeHeap::_memory")
CODE_HEAP_SEGMENT_MAP = _.field("CodeHeap::_segmap")
CODE_HEAP_SEGMENT_SHIFT = _.field("CodeHeap::_log2_segment_size")
SPACE_LOW = _.field("VirtualSpace::_low_boundary")
SPACE_HIGH = _.field("VirtualSpace::_high_boundary")
SPACE_COMMITTED_HIGH = _.field("VirtualSpace::_high")
BLOCK = _.type("HeapBlock")
BLOCK_HEADER = _.field("HeapBlock::_header")
BLOCK_USED = _.field("HeapBlock::Header::_used")
BLOB_NAME = _.field("CodeBlob::_name")
BLOB_SIZE = _.field("CodeBlob::_size")
BLOB_HEADER_SIZE = _.field("CodeBlob::_header_size")
BLOB_FRAME_WORDS = _.field("CodeBlob::_frame_size")
BLOB_CODE = _.field("CodeBlob::_code_begin", "CodeBlob::_code_offset")
BLOB_DATA = _.field("CodeBlob::_data_offset")
INTERPRETER_CODE = _.field("AbstractInterpreter::_code")
QUEUE_BUFFER = _.field("StubQueue::_stub_buffer")
QUEUE_END = _.field("StubQueue::_queue_end")
CODELET_SIZE = _.field("InterpreterCodelet::_size")
CODELET_DESCRIPTION = _.field("InterpreterCodelet::_description")
CALL_STUB_RETURN = _.field("StubRoutines::_call_stub_return_address")
CALL_WRAPPER_SLOT = _.constant("frame::entry_frame_call_wrapper_offset")
ENTRY_FRAME_LOCALS = _.constant("frame::entry_frame_locals_size")  # only newer JVMs for ppc64le
CALL_WRAPPER_ANCHOR = _.field("JavaCallWrapper::_anchor")
UPCALL_FRAME_DATA = _.field("UpcallStub::_frame_data_offset", since=25)
ANCHOR_SP = _.field("JavaFrameAnchor::_last_Java_sp")
ANCHOR_PC = _.field("JavaFrameAnchor::_last_Java_pc")
ANCHOR_FP = _.field("JavaFrameAnchor::_last_Java_fp")
THREAD_ANCHOR = _.field("JavaThread::_anchor")

_ = NeededFor("compiled frames")
NMETHOD_METHOD = _.field("nmethod::_method")
NMETHOD_TIER = _.field("nmethod::_comp_level")
NMETHOD_ENTRY_BCI = _.field("nmethod::_entry_bci")
NORMAL_ENTRY_BCI = _.constant("InvocationEntryBci")
NMETHOD_FRAME_COMPLETE = _.field("nmethod::_frame_complete_offset")
NMETHOD_STUBS = _.field("nmethod::_stub_offset")
NMETHOD_ENTRY = _.field("nmethod::_entry_point", "nmethod::_entry_offset")
NMETHOD_VERIFIED_ENTRY = _.field("nmethod::_verified_entry_point", "nmethod::_verified_entry_offset")
NMETHOD_OSR_ENTRY = _.field("nmethod::_osr_entry_point")
NMETHOD_EXCEPTION_HANDLER = _.field("nmethod::_exception_offset")
NMETHOD_DEOPT_HANDLER = _.field(
    "nmethod::_deopt_handler_entry_offset",
    "nmethod::_deopt_handler_offset",
    "nmethod::_deopt_handler_begin",
    "nmethod::_deoptimize_offset",
)
NMETHOD_DEOPT_MH_HANDLER = _.field(
    "nmethod::_deopt_mh_handler_offset",
    "nmethod::_deopt_mh_handler_begin",
    "nmethod::_deoptimize_mh_offset",
    since=8,
    until=25,
)
NMETHOD_ORIGINAL_PC = _.field("nmethod::_orig_pc_offset")
NMETHOD_RECORDS = _.field("nmethod::_scopes_pcs_offset")
NMETHOD_SCOPES = _.field("nmethod::_scopes_data_begin", "nmethod::_scopes_data_offset")
NMETHOD_DEPENDENCIES = _.field("nmethod::_dependencies_offset")
NMETHOD_METADATA = _.field("nmethod::_metadata_offset", since=8, until=21)
NMETHOD_IMMUTABLE_DATA = _.field("nmethod::_immutable_data", since=25)
NMETHOD_IMMUTABLE_SIZE = _.field("nmethod::_immutable_data_size")
NMETHOD_MUTABLE_DATA = _.field("nmethod::_mutable_data", since=25)
NMETHOD_RELOCATION_SIZE = _.field("nmethod::_relocation_size")
NMETHOD_STATE = _.field("nmethod::_state")
RECORD = _.type("PcDesc")
RECORD_PC = _.field("PcDesc::_pc_offset")
RECORD_SCOPE = _.field("PcDesc::_scope_decode_offset")
RECORD_OBJECTS = _.field("PcDesc::_obj_decode_offset")
THREAD_DEOPTIMIZING = _.field("JavaThread::_vframe_array_head")
DEOPTIMIZING_FRAME = _.field("vframeArray::_original")
DEOPTIMIZING_CALLER = _.field("vframeArray::_caller")

_ = NeededFor("Java threads")
THREAD_LIST = _.field("ThreadsSMRSupport::_java_thread_list")
THREAD_LIST_LENGTH = _.field("ThreadsList::_length")
THREAD_LIST_ARRAY = _.field("ThreadsList::_threads", since=17)
FIRST_THREAD = _.field("Threads::_thread_list")
THREAD_NEXT = _.field("JavaThread::_next", since=8, until=11)
THREAD_STACK_BASE = _.field("JavaThread::_stack_base")
THREAD_STACK_SIZE = _.field("JavaThread::_stack_size")
THREAD_OS_THREAD = _.field("JavaThread::_osthread")
# On macOS the plain id is a Mach port, which only the process itself knows its threads by.
OS_THREAD_ID = _.field("OSThread::_unique_thread_id", "OSThread::_thread_id")

_ = NeededFor("threads' names and states")
THREAD = _.type("JavaThread")
THREAD_OBJECT = _.field("JavaThread::_threadObj")
THREAD_VIRTUAL = _.field("JavaThread::_vthread", since=21)
THREAD_VM_STATE = _.field("JavaThread::_thread_state")
VM_STATES = {
    state: _.constant(f"_thread_{state}", since=8, **last)
    for settled in ("new", "in_native", "in_vm", "in_Java", "blocked")
    for state, last in ((settled, {}), (f"{settled}_trans", {"until": 27}))
} | {"uninitialized": _.constant("_thread_uninitialized", since=8)}
VM_THREAD_NAME = _.field("NamedThread::_name")

_ = NeededFor("the method being compiled")
COMPILER_ENVIRONMENT = _.field("CompilerThread::_env")
COMPILER_TASK = _.field("ciEnv::_task")
TASK_METHOD = _.field("CompileTask::_method")

_ = NeededFor("what Java objects hold (threads' names and states, locks, locals)")
FLAG = _.type("JVMFlag", "Flag")
FLAG_TABLE, FLAG_COUNT, FLAG_NAME, FLAG_TYPE, FLAG_ADDRESS, FLAG_ORIGIN = (
    _.field(f"JVMFlag::{name}", f"Flag::{name}") for name in ("flags", "numFlags", "_name", "_type", "_addr", "_flags")
)
HEAP = _.field("Universe::_collectedHeap")
HEAP_RESERVED = _.field("CollectedHeap::_reserved")
HEAP_IN_GC = _.field("CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active")
REGION_START = _.field("MemRegion::_start")
REGION_WORDS = _.field("MemRegion::_word_size")
OOP_BASE, OOP_SHIFT, KLASS_BASE, KLASS_SHIFT = (
    _.field(f"{owner}::_{part}", f"{owner}::{member}._{part}", f"Universe::{member}._{part}")
    for owner, member in (("CompressedOops", "_narrow_oop"), ("CompressedKlassPointers", "_narrow_klass"))
    for part in ("base", "shift")
)
HEADER_KLASS_SHIFT = _.constant("markWord::klass_shift")
KLASS_LAYOUT = _.field("Klass::_layout_helper")
KLASS_MIRROR = _.field("Klass::_java_mirror")
KLASS_SUPER = _.field("Klass::_super")
KLASS_SUBCLASS = _.field("Klass::_subklass")
KLASS_SIBLING = _.field("Klass::_next_sibling")
MIRROR_KLASS = _.field("java_lang_Class::_klass_offset")
MIRROR_WORDS = _.field("java_lang_Class::_oop_size_offset")
MIRROR_ARRAY_KLASS = _.field("java_lang_Class::_array_klass_offset")
OBJECT_KLASS = _.field(
    "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
    "SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]",
)
VM_SYMBOLS = _.field("Symbol::_vm_symbols[0]", "vmSymbols::_symbols[0]")
KLASS_FIELD_STREAM = _.field("InstanceKlass::_fieldinfo_stream", since=21)
FIELD_STREAM_FLAGS = [
    _.constant(f"FieldInfo::FieldFlags::_ff_{flag}") for flag in ("injected", "initialized", "generic", "contended")
]
FIELD_IS_FLAT, FIELD_HAS_NULL_MARKER = (_.constant(f"FieldInfo::FieldFlags::_ff_{f}") for f in ("flat", "null_marker"))
KLASS_FIELD_ARRAY = _.field("InstanceKlass::_fields")
SHORT_ARRAY_DATA = _.field("Array<u2>::_data")
FIELD_SLOTS = _.constant("FieldInfo::field_slots")
FIELD_TAG_SIZE = _.constant("FIELDINFO_TAG_SIZE")
FIELD_COLUMNS = [
    _.constant(f"FieldInfo::{column}_offset")
    for column in ("access_flags", "name_index", "signature_index", "low_packed", "high_packed")
]
_objects = _


class Zgc:
    """ZGC's entries. JDKs that have both collectors name the single-generation one with an X."""

    def __init__(self, z: str, since: int, until: int) -> None:
        """Declares the entries for a prefix. The releases are those in which such a heap has one forwarding table."""

        def field(name: str) -> Member:
            return _objects.field(z + name)

        self.forwarding_table = _objects.field(f"{z}Heap::_forwarding_table", since=since, until=until)
        self.globals = field("GlobalsForVMStructs::_instance_p")
        self.offset_mask = field(f"GlobalsForVMStructs::_{z}AddressOffsetMask")
        self.good_mask = field(f"GlobalsForVMStructs::_{z}AddressGoodMask")
        self.weak_bad_mask = field(f"GlobalsForVMStructs::_{z}AddressWeakBadMask")
        self.heap = field("CollectedHeap::_heap")
        self.granules = field("GranuleMapForForwarding::_map")
        self.forwardings = field("ForwardingTable::_map")
        self.forwarding = _objects.type(f"{z}Forwarding")
        self.forwarded_range = field("Forwarding::_virtual")
        self.alignment_shift = field("Forwarding::_object_alignment_shift")
        self.entries = field("Forwarding::_entries")
        self.entry_count = field("AttachedArrayForForwarding::_length")
        self.range_start = field("VirtualMemory::_start")


Z, X = Zgc("Z", 17, 20), Zgc("X", 21, 23)
X_HEAP = _.type("XHeap", since=21, until=23)
Z_HEAP = _.type("ZHeap")
Z_FIXED_OFFSET_MASK = _.constant("XAddressOffsetMask", "ZAddressOffsetMask", since=11, until=11)
Z_LOAD_GOOD_MASK = _.field("ZGlobalsForVMStructs::_ZPointerLoadGoodMask", since=21)
Z_SMALL_SHIFT = _.field("ZGlobalsForVMStructs::_ZObjectAlignmentSmallShift")
Z_MEDIUM_SHIFT = _.constant("ZObjectAlignmentMediumShift")
Z_SMALL_PAGE = _.constant("ZPageTypeSmall")
Z_PAGE_ALLOCATOR = _.field("ZHeap::_page_allocator")
Z_PAGE_TABLE = _.field("ZHeap::_page_table", "ZHeap::_pagetable")
Z_PAGE_MAP = _.field("ZPageTable::_map")
Z_PAGE_ARRAY = _.field("ZAddressRangeMapForPageTable::_map")
Z_PAGE_TYPE = _.field("ZPage::_type")
Z_PAGE_TOP = _.field("ZPage::_top")
Z_PAGE_RANGE = _.field("ZPage::_virtual")
Z_PAGE_FORWARDING = _.field("ZPage::_forwarding")
Z_PAGE_ENTRIES = _.field("ZForwardingTable::_table")
Z_PAGE_ENTRY_COUNT = _.field("ZForwardingTable::_size")

_ = NeededFor("the suffixes of lambda classes")
KLASS_LOADER_DATA = _.field("InstanceKlass::_class_loader_data")
LOADER_OBJECT = _.field("ClassLoaderData::_class_loader")
LOADER_IS_ANONYMOUS = _.field(
    "ClassLoaderData::_is_unsafe_anonymous", "ClassLoaderData::_is_anonymous", since=11, until=11
)
MARK_HASH = [
    _.constant(f"markOopDesc::{name}") for name in ("biased_lock_mask", "unlocked_value", "hash_shift", "hash_mask")
]

_ = NeededFor("the locks that frames hold")
FRAME_LOCK = _.type("BasicObjectLock")
FRAME_LOCK_OBJECT = _.field("BasicObjectLock::_obj")
NMETHOD = _.type("nmethod")
NMETHOD_OSR_LINK = _.field("nmethod::_osr_link")

_ = NeededFor("what threads wait for, lock owners and deadlocks")
THREAD_WAITING_MONITOR = _.field("JavaThread::_current_waiting_monitor")
THREAD_PENDING_MONITOR = _.field("JavaThread::_current_pending_monitor")
THREAD_LOCK_STACK = _.field("JavaThread::_lock_stack", since=21)
LOCK_STACK_BASE = _.field("LockStack::_base[0]")
LOCK_STACK_TOP = _.field("LockStack::_top")
LIGHTWEIGHT_LOCKING = _.constant("LM_LIGHTWEIGHT")
MONITOR_OBJECT = _.field("ObjectMonitor::_object")
MONITOR_OWNER = _.field("ObjectMonitor::_owner")
MONITOR_STACK_LOCKER = _.field("ObjectMonitor::_stack_locker")
MONITORS_IN_USE = _.field("ObjectSynchronizer::_in_use_list", since=17)
FIRST_MONITOR = _.field("MonitorList::_head")
NEXT_MONITOR = _.field("ObjectMonitor::_next_om")
OS_THREAD_STATE = _.field("OSThread::_state", since=11)
IN_OBJECT_WAIT = _.constant("OBJECT_WAIT")
IN_CONDITION_WAIT = _.constant("CONDVAR_WAIT")
KLASS_INIT_STATE = _.field("InstanceKlass::_init_state")
KLASS_INIT_THREAD = _.field("InstanceKlass::_init_thread")
BEING_INITIALIZED = _.constant("InstanceKlass::being_initialized")

_ = NeededFor("the locks and locals of compiled frames")
NMETHOD_OOPS = _.field("nmethod::_oops_offset", since=8, until=21)
LOCATION_TYPE_MASK = _.constant("Location::TYPE_MASK")
LOCATION_WHERE_MASK = _.constant("Location::WHERE_MASK")
LOCATION_OFFSET_SHIFT = _.constant("Location::OFFSET_SHIFT")
LOCATION_TYPES = {
    name: _.constant(f"Location::{name}")
    for name in ("normal", "oop", "narrowoop", "int_in_long", "lng", "float_in_dbl", "dbl")
}
REGISTER_NAMES = _.field("VMRegImpl::regName[0]")
FIRST_STACK_SLOT = _.field("VMRegImpl::stack0")
REGISTER_COUNT = _.constant("ConcreteRegisterImpl::number_of_registers")
BLOB_OOP_MAPS = _.field("CodeBlob::_oop_maps")
OOP_MAP_VALUE = [
    _.constant(f"OopMapValue::{name}")
    for name in ("type_mask_in_place", "register_shift", "callee_saved_value", "derived_oop_value")
]
OOP_MAP_SET = _.type("ImmutableOopMapSet", since=11)
OOP_MAP_SET_COUNT = _.field("ImmutableOopMapSet::_count")
OOP_MAP_PAIR = _.type("ImmutableOopMapPair")
OOP_MAP_PAIR_PC = _.field("ImmutableOopMapPair::_pc_offset")
OOP_MAP_PAIR_MAP = _.field("ImmutableOopMapPair::_oopmap_offset")
OOP_MAP = _.type("ImmutableOopMap")
OOP_MAP_COUNT = _.field("ImmutableOopMap::_count")
OLD_MAP_SET_COUNT = _.field("OopMapSet::_om_count")
OLD_MAP_SET_DATA = _.field("OopMapSet::_om_data")
OLD_MAP_PC = _.field("OopMap::_pc_offset")
OLD_MAP_DATA = _.field("OopMap::_omv_data")
OLD_MAP_COUNT = _.field("OopMap::_omv_count")

_ = NeededFor("locals")
METHOD_HAS: dict[str, Constant] = {
    part: _.constant(f"ConstMethodFlags::_misc_has_{part}", f"ConstMethod::_has_{part}")
    for part in (
        *("localvariable_table", "generic_signature", "method_parameters", "checked_exceptions", "exception_table"),
        *("method_annotations", "parameter_annotations", "type_annotations", "default_annotations"),
    )
}
PARAMETER = _.type("MethodParametersElement")
CHECKED_EXCEPTION = _.type("CheckedExceptionElement")
EXCEPTION_HANDLER = _.type("ExceptionTableElement")
VARIABLE = _.type("LocalVariableTableElement")
VARIABLE_COLUMNS = [
    _.field(f"LocalVariableTableElement::{column}")
    for column in ("start_bci", "length", "name_cp_index", "descriptor_cp_index", "slot")
]

_ = NeededFor("the evidence that a local's zero is real")
METHOD_PROFILE = _.field("Method::_method_data")
PROFILE_DECOMPILES, PROFILE_TRAPS = (
    _.field(f"MethodData::_compiler_counters.{name}", f"MethodData::{name}", since=8, until=26)
    for name in ("_nof_decompiles", "_trap_hist._array[0]")
)
PROFILE_METHOD = _.field("MethodData::_method")
LAST_COUNTED_TRAP = _.constant("Deoptimization::Reason_unstable_if")

_ = NeededFor("the JVM's version")
BUILD = _.field("Abstract_VM_Version::_s_vm_release")
OLD_UPDATE = _.field("Abstract_VM_Version::_vm_minor_version")
OLD_VERSION = _.field("JDK_Version::_current")
OLD_VERSION_MAJOR = _.field("JDK_Version::_major")

_ = NeededFor("vital signs")
COUNTERS = _.field("PerfMemory::_prologue")
FIRST_COUNTER = _.field("PerfDataPrologue::entry_offset")
COUNTER_COUNT = _.field("PerfDataPrologue::num_entries")
COUNTER_FIELDS = tuple(
    _.field(f"PerfDataEntry::{name}")
    for name in ("entry_length", "name_offset", "data_offset", "data_type", "vector_length")
)
_SERIAL_YOUNG = _.field("SerialHeap::_young_gen", "GenCollectedHeap::_young_gen")
_SERIAL_OLD = _.field("SerialHeap::_old_gen", "GenCollectedHeap::_old_gen")
_PARALLEL_YOUNG = _.field("ParallelScavengeHeap::_young_gen")
_CONTIGUOUS = _.field("ContiguousSpace::_bottom"), _.field("ContiguousSpace::_top")
# By collector: the pointers that lead from the heap to each of its spaces, and a space's bottom and top.
HEAP_SPACES: dict[str, tuple[list[tuple[Member, ...]], tuple[Member, Member]]] = {
    "Serial": (
        [
            (_SERIAL_YOUNG, _.field("DefNewGeneration::_eden_space")),
            (_SERIAL_YOUNG, _.field("DefNewGeneration::_from_space")),
            (_SERIAL_OLD, _.field("TenuredGeneration::_the_space")),
        ],
        _CONTIGUOUS,
    ),
    "Parallel": (
        [
            (_PARALLEL_YOUNG, _.field("PSYoungGen::_eden_space")),
            (_PARALLEL_YOUNG, _.field("PSYoungGen::_from_space")),
            (_.field("ParallelScavengeHeap::_old_gen"), _.field("PSOldGen::_object_space")),
        ],
        (_.field("MutableSpace::_bottom"), _.field("MutableSpace::_top")),
    ),
    "Epsilon": ([(_.field("EpsilonHeap::_space"),)], _CONTIGUOUS),
}
# Other collectors keep a total, to which one of these ways leads.
HEAP_TOTALS: dict[str, list[tuple[Member, ...]]] = {
    "G1": [
        (_.field("G1CollectedHeap::_summary_bytes_used"),),
        (_.field("G1CollectedHeap::_allocator"), _.field("G1Allocator::_summary_bytes_used")),
    ],
    "Shenandoah": [
        (_.field("ShenandoahHeap::_free_set"), _.field("ShenandoahFreeSet::_total_global_used")),
        (_.field("ShenandoahHeap::_global_generation"), _.field("ShenandoahGeneration::_used")),
        (_.field("ShenandoahHeap::_used"),),
    ],
}
X_PAGE_ALLOCATOR = _.field("XHeap::_page_allocator")
X_USED = _.field("XPageAllocator::_used")
Z_USED = _.field("ZPageAllocator::_used")
Z_PARTITIONS = _.field("ZPageAllocator::_partitions")
Z_FIRST_PARTITION = _.field("ZPerNUMAZPartition::_addr")
Z_PARTITION_COUNT = _.field("ZNUMA::_count")
Z_PARTITION_USED = _.field("ZPartition::_used")

_ = NeededFor("the state of a safepoint")
THREAD_SAVED_PC = _.field("JavaThread::_saved_exception_pc")

_ = NeededFor("threads that hold up a collection")
THREAD_EXCEPTION_PC = _.field("JavaThread::_exception_pc")
THREAD_HANDLE_RETURN = _.field("JavaThread::_is_method_handle_return", since=8, until=25)
HEAP_COLLECTIONS = _.field("CollectedHeap::_total_collections")

_ = NeededFor("the purpose of a signal")
POLLING_PAGE = _.field("os::_polling_page", since=8, until=17)
NMETHOD_NULL_CHECKS = _.field("nmethod::_nul_chk_table_offset")
NMETHOD_HANDLERS = _.field("nmethod::_handler_table_offset")

_ = NeededFor("the Unsafe call behind a crash")
NMETHOD_MUTABLE_SIZE = _.field("nmethod::_mutable_data_size")
KLASS_INTERFACES = _.field("Klass::_secondary_supers")
POOL_KLASSES = _.field("ConstantPool::_resolved_klasses", since=11)
KLASS_ARRAY_DATA = _.field("Array<Klass*>::_data", "Array<Method*>::_data")
POOL_CACHE = _.field("ConstantPool::_cache")
CACHE_METHODS = _.field("ConstantPoolCache::_resolved_method_entries", since=25)
CACHE_METHOD_COUNT = _.field("Array<ResolvedMethodEntry>::_length")
CACHE_METHOD_DATA = _.field("Array<ResolvedMethodEntry>::_data")
CACHE_METHOD = _.type("ResolvedMethodEntry")
CACHE_METHOD_INDEX = _.field("ResolvedMethodEntry::_cpool_index")
CACHE = _.type("ConstantPoolCache")
CACHE_LENGTH = _.field("ConstantPoolCache::_length")
CACHE_ENTRY = _.type("ConstantPoolCacheEntry")
CACHE_ENTRY_INDEXES = _.field("ConstantPoolCacheEntry::_indices")

_ = NeededFor("the field that says that an object is closed")
CACHE_FIELDS = _.field("ConstantPoolCache::_resolved_field_entries", since=25)
CACHE_FIELD_COUNT = _.field("Array<ResolvedFieldEntry>::_length")
CACHE_FIELD_DATA = _.field("Array<ResolvedFieldEntry>::_data")
CACHE_FIELD = _.type("ResolvedFieldEntry")
CACHE_FIELD_INDEX = _.field("ResolvedFieldEntry::_cpool_index")

_ = NeededFor("pending exceptions")
THREAD_PENDING_EXCEPTION = _.field("JavaThread::_pending_exception")

_ = NeededFor("the lines of Kotlin's inline functions")
KLASS_SOURCE_MAP = _.field("InstanceKlass::_source_debug_extension")

_ = NeededFor("what JNI handles stand for")
METHOD = _.type("Method")
ANCHOR = _.type("JavaFrameAnchor")
GLOBAL_HANDLES, WEAK_HANDLES = (_.field(f"JNIHandles::_{kind}_handles") for kind in ("global", "weak_global"))
HANDLE_STORAGE = _.type("OopStorage", since=11)
THREAD_HANDLES = _.field("JavaThread::_active_handles")
HANDLES_TOP, HANDLES_NEXT = (_.field(f"JNIHandleBlock::_{name}") for name in ("top", "next"))
HANDLES_IN_BLOCK = _.constant("JNIHandleBlock::block_size_in_oops")
DELETED_HANDLE = _.field("JNIHandles::_deleted_handle", since=8, until=9)
OOP_MAP_OOP = _.constant("OopMapValue::oop_value")
KLASS_METHOD_IDS = _.field("InstanceKlass::_methods_jmethod_ids")
CONST_METHOD_NUMBER = _.field("ConstMethod::_method_idnum")
KLASS_FIELD_IDS = _.field("InstanceKlass::_jni_ids")
FIELD_ID_HOLDER, FIELD_ID_NEXT, FIELD_ID_OFFSET = (_.field(f"JNIid::_{name}") for name in ("holder", "next", "offset"))

_ = NeededFor("what holds the memory")
ARRAY_BOTTOM_KLASS = _.field("ObjArrayKlass::_bottom_klass")
RESOLVED_REFERENCES = _.field("ConstantPoolCache::_resolved_references", "ConstantPool::_resolved_references")
OOP_MAP_NARROW_OOP = _.constant("OopMapValue::narrowoop_value")

_ = NeededFor("the heap of a cut core")
KLASS_FIRST_SUPER = _.field("Klass::_primary_supers[0]")
KLASS_VTABLE_WORDS = _.field("Klass::_vtable_len", "InstanceKlass::_vtable_len")
KLASS_ITABLE_WORDS = _.field("InstanceKlass::_itable_len")
KLASS_OOP_MAP_WORDS = _.field("InstanceKlass::_nonstatic_oop_map_size")
KLASS_STATIC_OOPS = _.field("InstanceKlass::_static_oop_field_count")
ARRAY_ELEMENT_KLASS = _.field("ObjArrayKlass::_element_klass")

_ = NeededFor("what a slim core keeps for later releases")
INSTANCE_KLASS = _.type("InstanceKlass")

# Capabilities, for `structs.has`: changes that no table states, each told by a field that came or went with it.
_ = NeededFor("nothing")
MIRROR_IN_FRAMES = CODE_HEAPS  # interpreted frames have a slot for the class mirror
VIRTUAL_THREADS = THREAD_VIRTUAL
OOP_MAP_IN_FRAME_OBJECTS = THREAD_VIRTUAL
SAFEPOINT_STATE_IS_ENUM = THREAD_NEXT
GENERATIONAL_ZGC = Z_LOAD_GOOD_MASK
ZEROS_IN_STREAMS = _.field("nmethod::_stack_traversal_mark", since=8, until=17)
VERSION_IS_THE_JDKS = _.field("Abstract_VM_Version::_vm_security_version", since=9)
NO_HASH_IN_LAMBDA_NAMES = _.field("Klass::_class_loader_data", since=11)
MONITORS_HOLD_HANDLES = MONITORS_IN_USE
OWNERS_ARE_THREAD_IDS = _.field("JavaThread::_monitor_owner_id", since=25)
# Early builds of 28 have none, so no release can vouch for this; either of two fields does.
VALUE_OBJECTS = _.field("ValueFieldLayoutInfo::_klass", "InstanceKlass::_value_field_layout_info_array")

# All the static fields of this type are read, whatever their names: each is the entry of a routine.
STUB_ROUTINES = "StubRoutines"
