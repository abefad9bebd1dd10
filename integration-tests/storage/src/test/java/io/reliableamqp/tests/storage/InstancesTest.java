package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.tests.support.Wire;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Tag("slow")
class InstancesTest {

    /** One story, because each JVM and each instance takes a while to start. */
    @ParameterizedTest
    @EnumSource(Stack.class)
    void threeInstancesShareATableAndTakeOverFromOneThatIsKilled(Stack stack) throws Exception {
        try (Site site = new Site(stack)) {
            Process victim = startVictim(site);
            site.closing(victim::destroyForcibly);
            eventually(() -> assertThat(site.count("entry")).isEqualTo(Victim.KEYS));
            List<Shop> survivors = List.of(site.shop(), site.shop());

            losesNothingAndKeepsIdsWhenKilledAfterACommitAndBetweenConfirmAndDelete(site, victim, survivors);
            sendsEachRowOnceAndInOrder(site, List.of(survivors.get(0), survivors.get(1), site.shop()));
        }
    }

    private static void losesNothingAndKeepsIdsWhenKilledAfterACommitAndBetweenConfirmAndDelete(
            Site site, Process victim, List<Shop> survivors) throws InterruptedException {
        List<String> committed = site.sql.queryForList("select message_id from reliable_outbox", String.class);
        for (int key = 0; key < Victim.KEYS; key++) {
            survivors.get(key % 2).order(key + ":2");
        }
        List<Delivery> beforeKill = site.wire.drain(site.queue);

        victim.destroyForcibly().waitFor();

        List<Delivery> all = Stream.concat(beforeKill.stream(), site.arrivals().stream())
                .filter(delivery -> !Wire.text(delivery).startsWith("connected"))
                .toList();
        List<String> ids = Wire.idsOf(all);
        assertThat(ids)
                .containsAll(committed)
                .as("what was confirmed goes again")
                .hasSizeGreaterThan(3 * Victim.KEYS);
        assertThat(ids.stream().distinct()).hasSize(3 * Victim.KEYS);
        assertThat(texts(all).stream().distinct()).hasSize(3 * Victim.KEYS);
        Site.assertFirstArrivedInOrder(texts(all));
    }

    /** Seeded: busy and quiet keys, long and short transactions, any instance, and rows that fail for a while. */
    private static void sendsEachRowOnceAndInOrder(Site site, List<Shop> instances) {
        String lateKey = Wire.unique("key");
        AtomicInteger sent = new AtomicInteger();
        Threads.together(3, thread -> {
            Random random = new Random(thread);
            for (int i = 0; i < 60; i++) {
                Shop shop = instances.get(random.nextInt(instances.size()));
                shop.commit(() -> {
                    for (int left = random.nextInt(20) == 0 ? 80 : 2; left > 0; left--) {
                        String text =
                                thread + "-" + random.nextInt(1 + random.nextInt(12)) + ":" + sent.getAndIncrement();
                        if (random.nextInt(50) == 0) {
                            shop.send("amq.topic", lateKey, text);
                        } else {
                            shop.send(text);
                        }
                    }
                });
            }
        });
        site.wire.bind(site.queue, "amq.topic", lateKey);

        List<String> arrived = texts(site.arrivals());
        assertThat(arrived).hasSize(sent.get()).doesNotHaveDuplicates();
        Site.assertFirstArrivedInOrder(arrived);
    }

    private static Process startVictim(Site site) throws Exception {
        List<String> command = new ArrayList<>(List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Xmn128m",
                "-cp",
                System.getProperty("java.class.path"),
                Victim.class.getName()));
        command.addAll(List.of(site.node.properties()));
        command.addAll(List.of(site.settings(Site.OUTBOX)));
        return new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(Path.of("target", "victim.log").toFile())
                .start();
    }
}
