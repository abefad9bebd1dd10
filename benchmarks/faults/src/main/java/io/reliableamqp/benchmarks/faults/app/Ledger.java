package io.reliableamqp.benchmarks.faults.app;

import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;

/**
 * What happened to each message, in a file that the harness and the applications all map into memory. The operating
 * system holds it, so an entry survives a kill -9 of the process that made it. Ids count from 1.
 */
public final class Ledger {

    /** Ends the load of a run that would otherwise go on for ever. */
    public static final int CAPACITY = 2_000_000;

    private static final VarHandle INTS = MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.nativeOrder());

    /** Numbers of the whole run: what the applications report, then what the harness asks of them. */
    public enum Total {
        ISSUED,
        ACCEPTED,
        HANDLED,
        LONGEST_SEND_MILLIS,
        STARTS,
        PAUSE_SWITCHES,
        SEED,
        STOP_SENDING,
        BODY_BYTES,
        HANDLER_MILLIS,
        PAUSED_INSTANCE,
        DEPENDENCY_IS_DOWN,
        REFUSED_CALLS,
        SLOW_ID,
        KILLER_ID,
        OVERLAPS,
        KILLED_PROCESS
    }

    /** Numbers of one message. */
    public enum Entry {
        ACCEPTED,
        HANDLED,
        FAILED,
        /** Its place in the order in which messages were first handled. */
        PLACE,
        /** Of a key and not of a message: the process that is handling it, or the negative of the last that did. */
        HOLDER
    }

    private static final int TOTALS = Total.values().length;
    private static final int ENTRIES = Entry.values().length;

    private final ByteBuffer memory;

    public Ledger(Path file) {
        try (FileChannel channel = FileChannel.open(file, CREATE, READ, WRITE)) {
            memory = channel.map(FileChannel.MapMode.READ_WRITE, 0, offset(CAPACITY + 1, Entry.ACCEPTED));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    public int get(Total total) {
        return (int) INTS.getVolatile(memory, offset(total));
    }

    public int get(int id, Entry entry) {
        return (int) INTS.getVolatile(memory, offset(id, entry));
    }

    public void set(Total total, int value) {
        INTS.setVolatile(memory, offset(total), value);
    }

    /** Returns the new value. */
    public int increment(Total total) {
        return increment(offset(total));
    }

    /** The send returned normally. */
    public void accepted(int id) {
        increment(offset(id, Entry.ACCEPTED));
        increment(Total.ACCEPTED);
    }

    /** The handler ran to its end. */
    void handled(int id) {
        int place = increment(Total.HANDLED);
        // The place comes first, so that a kill between the two leaves no handled message without one.
        INTS.compareAndSet(memory, offset(id, Entry.PLACE), 0, place);
        increment(offset(id, Entry.HANDLED));
    }

    /** Returns the key's previous holder. */
    int hold(int key, int process) {
        return (int) INTS.getAndSet(memory, offset(key, Entry.HOLDER), process);
    }

    void failed(int id) {
        increment(offset(id, Entry.FAILED));
    }

    synchronized void sendTook(int millis) {
        set(Total.LONGEST_SEND_MILLIS, Math.max(millis, get(Total.LONGEST_SEND_MILLIS)));
    }

    /** One message in a hundred fails at its first attempt. */
    boolean failsOnce(int id) {
        return Math.floorMod((long) id + get(Total.SEED), 100) == 0;
    }

    /** A tenth of those fail at every attempt. */
    public boolean alwaysFails(int id) {
        return Math.floorMod((long) id + get(Total.SEED), 1000) == 0;
    }

    private int increment(int offset) {
        return (int) INTS.getAndAdd(memory, offset, 1) + 1;
    }

    @SuppressWarnings("EnumOrdinal") // The file lasts for one run.
    private static int offset(Total total) {
        return Integer.BYTES * total.ordinal();
    }

    @SuppressWarnings("EnumOrdinal")
    private static int offset(int id, Entry entry) {
        return Integer.BYTES * (TOTALS + id * ENTRIES + entry.ordinal());
    }
}
