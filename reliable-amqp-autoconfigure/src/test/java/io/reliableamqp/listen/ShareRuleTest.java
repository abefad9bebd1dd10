package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Instances in the lines of their queues. The first in a line is active. */
class ShareRuleTest {

    private static final int REVIEWS_A_SECOND = 4;

    private static final class Instance {
        final ShareRule<Integer> rule;
        final Map<Integer, Long> activeSince = new HashMap<>();

        Instance(int queues) {
            rule = new ShareRule<>(queues);
        }
    }

    private static final class Fleet {
        final List<Deque<Instance>> lines;
        final List<Instance> instances = new ArrayList<>();
        int moves;
        long now;

        Fleet(int queues) {
            lines = Stream.<Deque<Instance>>generate(ArrayDeque::new)
                    .limit(queues)
                    .toList();
        }

        void add() {
            Instance added = new Instance(lines.size());
            instances.add(added);
            lines.forEach(line -> line.add(added));
        }

        void remove(int index) {
            Instance removed = instances.remove(index);
            lines.forEach(line -> line.remove(removed));
        }

        void review(int times, int counted) {
            for (int i = 0; i < times; i++) {
                now += MILLISECONDS.toNanos(1000 / REVIEWS_A_SECOND);
                for (int queue = 0; queue < lines.size(); queue++) {
                    lines.get(queue).element().activeSince.putIfAbsent(queue, now);
                }
                for (Instance instance : instances) {
                    for (int queue : instance.rule.toGiveUp(instance.activeSince, counted, now)) {
                        instance.activeSince.remove(queue);
                        lines.get(queue).add(lines.get(queue).remove());
                        moves++;
                    }
                }
            }
        }
    }

    @Test
    void afterAnyChangeNoInstanceKeepsMoreThanItsShareAndThenNothingMoves() {
        for (int seed = 0; seed < 300; seed++) {
            Random random = new Random(seed);
            int queues = 2 + random.nextInt(40);
            Fleet fleet = new Fleet(queues);
            for (int change = 0; change < 12; change++) {
                int before = fleet.instances.size();
                int count = 1 + (before + random.nextInt(9)) % 10;
                while (fleet.instances.size() != count) {
                    if (fleet.instances.size() < count) {
                        fleet.add();
                    } else {
                        fleet.remove(random.nextInt(fleet.instances.size()));
                    }
                }
                fleet.review(count * REVIEWS_A_SECOND, count);

                assertThat(fleet.instances)
                        .as("seed %d", seed)
                        .allMatch(each -> each.activeSince.size() <= Math.ceil((double) queues / count));
                int moves = fleet.moves;
                fleet.review(10, count);
                assertThat(fleet.moves).as("seed %d", seed).isEqualTo(moves);
            }
        }
    }

    @Test
    void queuesThatFindNoTakerAreOfferedOnlyEveryFewMinutes() {
        Fleet fleet = new Fleet(24);
        fleet.add();

        fleet.review(9 * 60 * REVIEWS_A_SECOND, 2);

        assertThat(fleet.moves).isEqualTo(5 * 24);
    }

    @Test
    void theQueuesOfAnInstanceThatEndsStayWhileItsCountLagsByOneReview() {
        Fleet fleet = new Fleet(24);
        fleet.add();
        fleet.add();
        fleet.review(10, 2);
        int moves = fleet.moves;

        fleet.remove(1);
        fleet.review(1, 2);
        fleet.review(10, 1);

        assertThat(fleet.moves).isEqualTo(moves);
    }
}
