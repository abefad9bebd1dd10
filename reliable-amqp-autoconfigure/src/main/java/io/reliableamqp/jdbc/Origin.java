package io.reliableamqp.jdbc;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.support.Sha256;
import java.util.UUID;

/**
 * Internal. Who wrote an outbox row or an inbox record, so that services can share the tables. It is stored as three
 * hashes of five characters, which fit into the columns of format 1.
 *
 * <p>A row is ours only if all three are, since {@code localhost} or a namesake may lead to another broker. A record is
 * ours if its virtual host is, and its application or its address is too.
 *
 * @param ownsFormat1 whether rows with no origin count as ours
 */
public record Origin(String virtualHostHash, String applicationHash, String addressHash, boolean ownsFormat1) {

    private static final int HASH_LENGTH = 5;
    static final int TAG_LENGTH = 3 * HASH_LENGTH;

    /** The address is the broker's, and for an inbox record it includes the listener's queue. */
    public static Origin of(String virtualHost, String application, String address) {
        return new Origin(hash(virtualHost), hash(application), hash(address), true);
    }

    /** Shares no row with anyone. */
    public static Origin unique() {
        return of(UUID.randomUUID().toString(), "", "").withoutFormat1();
    }

    boolean isUnique() {
        return addressHash.equals(hash(""));
    }

    /** Digits and lower case only, so that no collation takes two hashes for one. */
    private static String hash(String text) {
        byte[] digest = Sha256.of(text.getBytes(UTF_8));
        StringBuilder hash = new StringBuilder();
        for (int i = 0; i < HASH_LENGTH; i++) {
            hash.append(Character.forDigit(digest[i] & 31, 32));
        }
        return hash.toString();
    }

    Origin withoutFormat1() {
        return new Origin(virtualHostHash, applicationHash, addressHash, false);
    }

    String tag() {
        return virtualHostHash + applicationHash + addressHash;
    }

    boolean owns(String tag) {
        return tag.startsWith(virtualHostHash + applicationHash)
                || (tag.startsWith(virtualHostHash) && tag.endsWith(addressHash));
    }

    /** As SQL, the outbox rows that name us. Their {@code routing} column is one letter and the tag. */
    String ownRows() {
        return "routing like '_" + tag() + "'";
    }

    /** As SQL, the inbox records of this application on this virtual host. */
    String ownRecords() {
        return "listener_id like '%@" + virtualHostHash + applicationHash + "_____'";
    }

    String rowsOfAddress() {
        return "routing like '_" + virtualHostHash + "_____" + addressHash + "'";
    }

    String rowsOfApplication() {
        return "routing like '______" + applicationHash + "_____'";
    }

    static String rowsOfFormat1() {
        return "length(routing) <= " + TAG_LENGTH;
    }

    /** The rows among which a key keeps its order. Every relay that may send one of them must see the same set. */
    String rowsOfVirtualHost() {
        return "(routing like '_" + virtualHostHash + "__________'" + (ownsFormat1 ? " or " + rowsOfFormat1() : "")
                + ")";
    }
}
