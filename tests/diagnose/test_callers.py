"""`caller` is the application's own frame, and `component` says whose code failed."""

import pytest

import dbgplugin
from tests.support.reports import crash_report, java, libc, libjvm, native, save

pytestmark = pytest.mark.portable

# Java frames from the native method outwards. The application's own is marked.
STACKS = {
    "a known library": "org.rocksdb.RocksDB.get org.rocksdb.RocksDB.get *shop.Stock.count shop.Main.main",
    "a library behind a framework": "org.sqlite.core.NativeDB.step org.sqlite.jdbc3.Statement.execute "
    "com.zaxxer.hikari.pool.ProxyStatement.execute org.hibernate.Loader.load *com.acme.Dao.find org.jboss.A.b",
    "an unknown library": "io.github.fast.Native.f io.github.fast.api.Db.get *io.github.shop.Till.sum",
    "a sister package": "com.acme.db.jni.Native.f com.acme.db.Db.get *com.acme.shop.Till.sum com.acme.shop.Main.main",
    "its own binding": "com.acme.jni.Codec.f *com.acme.Till.sum org.unheard.Pool.run com.acme.Main.main",
    "a wrapper class": "Shop$Store.size Shop$Store.size *Shop.count Shop.main",
    "its own native method": "Shop.size *Shop.count Shop.main",
    "the JDK": "java.util.zip.Inflater.inflateBytes java.util.zip.Inflater.inflate *Shop.unpack Shop.main",
    "no application": "io.netty.channel.epoll.Native.wait io.netty.channel.epoll.Loop.run java.lang.Thread.run",
}


def explained(folder, *frames):
    return dbgplugin.explain(*save(folder, crash_report(*frames))).crash


@pytest.mark.parametrize("name", STACKS)
def test_the_caller(tmp_path, name):
    names = STACKS[name].split()
    frames = [java(one.lstrip("*"), "interpreted" if at else "jni") for at, one in enumerate(names)]
    crash = explained(tmp_path, native("parse"), *frames)
    assert crash.caller == next((at for at, one in enumerate(names, 1) if one.startswith("*")), None)
    assert crash.component == dbgplugin.Component("library", "libapp.so")


@pytest.mark.parametrize(
    ("called", "blame", "component"),
    [(libc("strlen"), 6, ("system", "libc.so.6")), (native("parse", "jna77.tmp"), 0, ("library", "jna77.tmp"))],
)
def test_jna_takes_no_blame(tmp_path, called, blame, component):
    bridge = [native(None, "jna12.tmp"), native("Java_com_sun_jna_Native_invokeInt", "jna12.tmp")]
    jna = [
        java("com.sun.jna.Native.invokeInt", "jni"),
        java("com.sun.jna.Function.invoke"),
        java("jdk.proxy1.$Proxy0.f"),
    ]
    crash = explained(tmp_path, called, *bridge, *jna, java("Shop.count"))
    assert (crash.blame, crash.caller, crash.component) == (blame, 6, dbgplugin.Component(*component))


def test_c_code_that_uses_libffi_takes_the_blame(tmp_path):
    frames = libc("strlen"), native("ffi_call", "libffi.so.8"), native("call_by_name"), java("Shop.size", "jni")
    assert explained(tmp_path, *frames).blame == 2


@pytest.mark.parametrize("is_launcher", [True, False])
def test_jni_is_suspected_unless_it_only_started_the_jvm(tmp_path, is_launcher):
    outer = [] if is_launcher else [java("Shop.size", "jni"), java("Shop.main")]
    crash = explained(tmp_path, libjvm("Klass::name"), java("Shop.count"), native("call_java"), *outer)
    assert ("on this stack" in crash.cause.next_step) != is_launcher


def test_a_fault_in_the_jvm_is_no_proof_against_it(tmp_path):
    crash = explained(tmp_path, libjvm("Klass::is_subtype_of"), java("Shop.count"))
    assert crash.component == dbgplugin.Component("jvm", "libjvm.so") and "update" not in crash.cause.next_step
