package io.reliableamqp.benchmarks.faults.app;

import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;

/** Runs the main class that the first argument names, and halts when the harness ends, however that happens. */
public final class Tether {

    private Tether() {}

    public static void main(String[] arguments) {
        Thread watcher = new Thread(Tether::haltWhenTheInputCloses, "tether");
        watcher.setDaemon(true);
        watcher.start();
        try {
            Object rest = Arrays.copyOfRange(arguments, 1, arguments.length);
            Class.forName(arguments[0]).getMethod("main", String[].class).invoke(null, rest);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    private static void haltWhenTheInputCloses() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException closed) {
            // The same as its end.
        }
        Runtime.getRuntime().halt(1);
    }
}
