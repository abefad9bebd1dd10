package io.reliableamqp.benchmarks.speed;

import java.util.ArrayList;
import java.util.List;

/** One comparison: a load, who carries it, and what is expected of the outcome. */
final class Row {

    private final String name;
    private final String description;
    private final Load load;
    private final List<Contender> contenders = new ArrayList<>();
    private final List<Target> targets = new ArrayList<>();
    private boolean quick;
    private boolean once;
    private boolean cold;
    private int heapMegabytes;

    Row(String name, String description, Load load) {
        this.name = name;
        this.description = description;
        this.load = load;
    }

    Row with(String contender, Contender.Play play) {
        return with(contender, load, play);
    }

    /** For a contender with a load of its own: a larger one to compare with, or a shorter one if it is very slow. */
    Row with(String contender, Load own, Contender.Play play) {
        contenders.add(new Contender(contender, own, play));
        return this;
    }

    Row expect(Target... expected) {
        targets.addAll(List.of(expected));
        return this;
    }

    Row quick() {
        quick = true;
        return this;
    }

    /** So long that one round is enough. Only the first contender warms up. */
    Row once() {
        once = true;
        return this;
    }

    /** A warm-up would change nothing. */
    Row cold() {
        cold = true;
        return this;
    }

    Row inHeap(int megabytes) {
        heapMegabytes = megabytes;
        return this;
    }

    boolean fitsThisHeap() {
        return heapMegabytes == 0 || Runtime.getRuntime().maxMemory() <= heapMegabytes * 1024L * 1024;
    }

    List<String> heapOptions() {
        return List.of("-Xmx" + heapMegabytes + "m", "-XX:+ExitOnOutOfMemoryError");
    }

    String name() {
        return name;
    }

    String description() {
        return description + (heapMegabytes == 0 ? "" : ", in a " + heapMegabytes + " MB heap");
    }

    List<Contender> contenders() {
        return contenders;
    }

    List<Target> targets() {
        return targets;
    }

    boolean isQuick() {
        return quick;
    }

    boolean isCold() {
        return cold;
    }

    boolean isOnce() {
        return once;
    }
}
